"""ROS image messages to RGB."""

import re
from typing import Any

import cv2
import numpy as np

from tta_ros.errors import FrameError
from tta_ros.frames.bit_depth import BitDepth
from tta_ros.frames.pictures import check_size, read_picture, usable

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
_OPENCV_ORDERS = {1: _COLOURS["mono"], 3: _COLOURS["bgr"], 4: _COLOURS["bgra"]}
# encoding: (type of a sample, samples a pixel in the first plane, conversion)
ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{f"{name}{8 * size}": (f"u{size}", *layout) for name, layout in _COLOURS.items() for size in (1, 2)},
    **{f"8uc{count}": ("u1", *layout) for count, layout in _OPENCV_ORDERS.items()},
    **{f"16uc{count}": ("u2", *_OPENCV_ORDERS[count]) for count in (3, 4)},
    **{f"32fc{count}": ("f4", *_OPENCV_ORDERS[count]) for count in (3, 4)},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": ("u1", 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2RGB_NV21),
    "nv24": ("u1", 1, None),
}
_ROWS = {"nv12": 1.5, "nv21": 1.5, "nv24": 3}  # of bytes for each row of pixels, with the chroma plane
_BT601 = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])  # as OpenCV's other YUV codes
_DEPTH = re.compile(r"16uc1|32fc1|64fc1|compresseddepth")
_VIDEO_CODECS = {r"[hx]\.?264|avc": "H.264", r"[hx]\.?265|hevc": "H.265", "av1": "AV1", "vp8": "VP8", "vp9": "VP9"}
REPUBLISH = (
    "republish it as raw or JPEG frames, with the camera's own decoder node or, for ffmpeg_image_transport, "
    "`ros2 run image_transport republish`"
)


class Decoder:
    """One camera's messages to 8-bit RGB. `bit_depth` is the bits in use in 16-bit frames; 0 finds them."""

    def __init__(self, bit_depth: int = 0) -> None:
        self.depth = BitDepth(bit_depth)

    def __call__(self, message: Any) -> np.ndarray:
        return self.depth.to_bytes(read_message(message))


def decode_message(message: Any) -> np.ndarray:
    """One message on its own. A stream needs a `Decoder`."""
    return Decoder()(message)


def read_message(message: Any) -> np.ndarray:
    """An Image or a CompressedImage, from rclpy or from a bag, as RGB at the depth at which it was sent."""
    if is_depth(message):
        raise FrameError(f"'{_encoding(message)}' is a depth image: segmentation needs a colour or grey camera")
    return _read_compressed(message) if hasattr(message, "format") else _read_raw(message)


def check_rgb(rgb: np.ndarray) -> tuple[int, int]:
    """Returns the width and height."""
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        given = f"{rgb.dtype} of shape {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise FrameError(f"a frame is a height x width x 3 NumPy array of uint8, not {given}")
    check_size(rgb.shape[1], rgb.shape[0])
    return rgb.shape[1], rgb.shape[0]


def is_depth(message: Any) -> bool:
    return bool(_DEPTH.search(_encoding(message).lower()))


def _encoding(message: Any) -> str:
    return str(message.format if hasattr(message, "format") else message.encoding)


def _read_compressed(message: Any) -> np.ndarray:
    content, format_ = bytes(message.data), message.format.lower()
    try:
        rgb = read_picture(content)
    except FrameError as error:
        named = (name for pattern, name in _VIDEO_CODECS.items() if re.search(pattern, format_))
        if codec := next(named, "H.264 or H.265" if content.startswith((b"\0\0\1", b"\0\0\0\1")) else ""):
            raise FrameError(f"the stream is {codec} video, not pictures: {REPUBLISH}") from error
        raise
    # image_transport writes "<original>; <codec> compressed <converted to>". With no last word, it converted nothing.
    original, converted = format_.partition(";")[0], format_.partition("compressed")[2].strip()
    if original.startswith("bayer_") and original[6:10] in _BAYER and not converted.startswith(("mono", "bgr", "rgb")):
        return _convert(np.ascontiguousarray(rgb[..., 0]), _BAYER[original[6:10]])
    swapped = converted.startswith("rgb") or (original.startswith("rgb") and "tiff" in format_ and not converted)
    return cv2.cvtColor(rgb, cv2.COLOR_BGR2RGB) if swapped else rgb


def _read_raw(message: Any) -> np.ndarray:
    encoding, width, height, step = message.encoding.lower(), message.width, message.height, message.step
    if encoding not in ENCODINGS:
        video = any(re.search(pattern, encoding) for pattern in _VIDEO_CODECS)
        raise FrameError(f"unknown encoding '{message.encoding}'" + f", which is video: {REPUBLISH}" * video)
    check_size(width, height)
    kind, channels, conversion = ENCODINGS[encoding]
    sample = np.dtype((">" if message.is_bigendian else "<") + kind)
    halved = _ROWS.get(encoding) == 1.5
    if ((channels == 2 or halved) and width % 2) or (halved and height % 2):
        raise FrameError(f"{encoding} needs an even size, not {width}x{height}")
    rows, row_bytes = int(height * _ROWS.get(encoding, 1)), width * channels * sample.itemsize
    data = np.frombuffer(message.data, np.uint8)
    if step * height == data.size:  # some drivers count the chroma plane into the step
        step = data.size // rows
    if step < row_bytes:
        raise FrameError(f"a step of {step} bytes is too short for {width} {encoding} pixels")
    if data.size != rows * step:
        fault = "truncated data" if data.size < rows * step else "too much data"
        raise FrameError(f"{fault}: {data.size} bytes where {rows} rows of {step} were announced")
    if encoding == "nv24":
        return _read_nv24(data.reshape(rows, step), width, height)
    pixels = usable(np.ascontiguousarray(data.reshape(rows, step)[:, :row_bytes]).view(sample))
    return _convert(pixels.reshape(rows, width, channels), conversion)


def _read_nv24(rows: np.ndarray, width: int, height: int) -> np.ndarray:
    """A plane of luma, then one of chroma pairs, whose rows are twice as long."""
    yuv = np.dstack([rows[:height, :width], rows[height:].reshape(height, -1, 2)[:, :width]])
    return cv2.transform(yuv, np.column_stack([_BT601, -_BT601 @ (16, 128, 128)]))


def _convert(pixels: np.ndarray, conversion: int | None) -> np.ndarray:
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise FrameError(f"its colours cannot be converted: {error.err}") from error
