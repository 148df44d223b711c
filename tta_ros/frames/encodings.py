"""Camera bytes to RGB: ROS image messages and image files."""

import io
import re
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from tta_ros.errors import FrameError

MAX_PIXELS = 8192 * 4320
MAX_SIDE = 16384

# ROS names a Bayer mosaic by its first row, OpenCV by the middle of its second.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_COLOURS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{order}": (1, code) for order, code in _BAYER.items()},
}
# encoding: (bytes a sample, samples a pixel, conversion)
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{8 * depth}": (depth, *layout) for name, layout in _COLOURS.items() for depth in (1, 2)},
    "8uc1": (1, 1, cv2.COLOR_GRAY2RGB),
    "8uc3": (1, 3, cv2.COLOR_BGR2RGB),  # OpenCV's own order
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": (1, 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, 1, cv2.COLOR_YUV2RGB_NV21),
}
_DEPTH = re.compile(r"16uc1|32fc1|compresseddepth")
_FILE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")


def check_size(width: int, height: int) -> None:
    if width <= 0 or height <= 0:
        raise FrameError(f"the frame is empty ({width}x{height})")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise FrameError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels and {MAX_SIDE} a side")


def check_rgb(rgb: np.ndarray) -> tuple[int, int]:
    """Returns the width and height."""
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        given = f"{rgb.dtype} of shape {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise FrameError(f"a frame is a height x width x 3 NumPy array of uint8, not {given}")
    check_size(rgb.shape[1], rgb.shape[0])
    return rgb.shape[1], rgb.shape[0]


def is_depth(message: Any) -> bool:
    return bool(_DEPTH.search(_encoding(message).lower()))


def decode_message(message: Any) -> np.ndarray:
    """Decode an Image or a CompressedImage, from rclpy or from a bag."""
    if is_depth(message):
        raise FrameError(f"'{_encoding(message)}' is a depth image: segmentation needs a colour or grey camera")
    return _decode_compressed(message) if hasattr(message, "format") else _decode_raw(message)


def decode_file(content: bytes) -> np.ndarray:
    image = open_image(content)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scale
        return cv2.cvtColor(_to_8_bits(np.asarray(image).astype(np.uint16)), cv2.COLOR_GRAY2RGB)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def open_image(content: bytes) -> Image.Image:
    """Read the size from the header first, so a small file cannot decode to a huge one."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FILE_FORMATS)
        check_size(*image.size)
        image.load()
    except FrameError:
        raise
    except Image.DecompressionBombError as error:
        raise FrameError(f"the image is past the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise FrameError(f"corrupt image: the data is none of {', '.join(_FILE_FORMATS)}") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise FrameError(f"corrupt image: {error}") from error
    return image


def _encoding(message: Any) -> str:
    return str(message.format if hasattr(message, "format") else message.encoding)


def _to_8_bits(samples: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(samples, alpha=1 / 257)


def _decode_compressed(message: Any) -> np.ndarray:
    rgb = decode_file(bytes(message.data))
    # image_transport writes "<original>; <codec> compressed <stored order>", and compresses a mosaic as grey.
    original, _, stored = message.format.lower().partition(";")
    if original.startswith("bayer_") and original[6:10] in _BAYER:
        return cv2.cvtColor(np.ascontiguousarray(rgb[..., 0]), _BAYER[original[6:10]])
    return cv2.cvtColor(rgb, cv2.COLOR_BGR2RGB) if "compressed rgb" in stored else rgb


def _decode_raw(message: Any) -> np.ndarray:
    encoding, width, height, step = message.encoding.lower(), message.width, message.height, message.step
    if encoding not in ENCODINGS:
        raise FrameError(f"unknown encoding '{message.encoding}'")
    check_size(width, height)
    depth, channels, conversion = ENCODINGS[encoding]
    planar = encoding.startswith("nv")
    if ((channels == 2 or planar) and width % 2) or (planar and height % 2):
        raise FrameError(f"{encoding} needs an even size, not {width}x{height}")
    rows, row_bytes = height * 3 // 2 if planar else height, width * channels * depth
    data = np.frombuffer(message.data, np.uint8)
    if planar and step * height == data.size:  # some drivers count the chroma plane into the step
        step = data.size // rows
    if step < row_bytes:
        raise FrameError(f"a step of {step} bytes is too short for {width} {encoding} pixels")
    if data.size < rows * step:
        raise FrameError(f"truncated data: {data.size} bytes where {rows} rows of {step} were announced")
    pixels = np.ascontiguousarray(data[: rows * step].reshape(rows, step)[:, :row_bytes])
    if depth == 2:
        pixels = _to_8_bits(pixels.view(">u2" if message.is_bigendian else "<u2").astype(np.uint16, copy=False))
    pixels = pixels.reshape(rows, width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
