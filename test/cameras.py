"""One scene as each kind of camera would send it. Written from sensor_msgs' definitions, not from our decoder."""

import io
from types import SimpleNamespace

import numpy as np
from PIL import Image

EXACT = [f"{order}{bits}" for order in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)] + ["8UC3"]
BAYER = [f"bayer_{order}{bits}" for order in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)]
YUV = ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21"]
GREY = ["mono8", "mono16", "8UC1"]


def samples(rgb, encoding):
    """Rows of 8-bit samples."""
    height = len(rgb)
    planes = dict(zip("rgb", rgb.transpose(2, 0, 1), strict=True), a=np.full(rgb.shape[:2], 255, np.uint8))
    if encoding in GREY:
        return planes["g"]
    if encoding in BAYER:
        mosaic = np.empty(rgb.shape[:2], np.uint8)
        for index, colour in enumerate(encoding[6:10]):
            cell = np.s_[index // 2 :: 2, index % 2 :: 2]
            mosaic[cell] = planes[colour][cell]
        return mosaic
    if encoding in YUV:
        bt601 = np.array([[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]])
        y, u, v = (rgb @ bt601.T + (16, 128, 128)).round().astype(np.uint8).transpose(2, 0, 1)
        if encoding.startswith("nv"):
            chroma = np.stack([u, v] if encoding == "nv12" else [v, u], -1)[::2, ::2]
            return np.vstack([y, chroma.reshape(height // 2, -1)])
        uv = np.stack([u[:, ::2], v[:, ::2]], -1).reshape(height, -1)
        return np.stack([uv, y] if encoding in ("yuv422", "uyvy") else [y, uv], -1).reshape(height, -1)
    order = "bgr" if encoding == "8UC3" else encoding.rstrip("168")
    return np.stack([planes[colour] for colour in order], -1).reshape(height, -1)


def raw_fields(rgb, encoding, padding=0, big_endian=False):
    rows = samples(rgb, encoding)
    if encoding.endswith("16"):
        # The two bytes differ, or a wrong byte order would go unseen.
        wide = (rows.astype(int) * 257 + np.where(rows < 128, 100, -100)).astype(">u2" if big_endian else "<u2")
        rows = wide.view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    height, width = rgb.shape[:2]
    sizes = {"height": height, "width": width, "step": rows.shape[1]}
    return {**sizes, "encoding": encoding, "is_bigendian": int(big_endian), "data": rows.tobytes()}


def raw(rgb, encoding, **options):
    return SimpleNamespace(**raw_fields(rgb, encoding, **options))


def file_bytes(pixels, kind, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()
