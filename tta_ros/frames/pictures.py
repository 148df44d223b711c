"""The bytes of an image file to pixels, at the depth at which they were stored."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from tta_ros.errors import FrameError

MAX_PIXELS = 8192 * 4320
MAX_SIDE = 16384

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def check_size(width: int, height: int) -> None:
    if width <= 0 or height <= 0:
        raise FrameError(f"the frame is empty ({width}x{height})")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise FrameError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels and {MAX_SIDE} a side")


def read_picture(content: bytes) -> np.ndarray:
    """Upright RGB, as uint8, uint16 or float32."""
    with _as_frame_error():
        if size := _size_if_wide(content):  # Pillow would cut such colours to 8 bits, or not know the file
            check_size(*size)
            stored = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
            if stored is None:
                raise ValueError("its samples cannot be decoded")
            return cv2.cvtColor(usable(stored), cv2.COLOR_GRAY2RGB if stored.ndim == 2 else cv2.COLOR_BGR2RGB)
        image = open_image(content)
        with suppress(Exception):  # cameras write broken EXIF beside sound pixels
            image = image.transpose(_UPRIGHT[image.getexif()[ExifTags.Base.Orientation]])
        if image.mode.startswith("I"):
            return cv2.cvtColor(usable(np.asarray(image)), cv2.COLOR_GRAY2RGB)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def open_image(content: bytes) -> Image.Image:
    """Read the size from the header first, so a small file cannot decode to a huge one."""
    with _as_frame_error():
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        check_size(*image.size)
        image.load()
    return image


def usable(samples: np.ndarray) -> np.ndarray:
    """As uint8, uint16 or float32 in this machine's byte order, finite and not negative."""
    if samples.dtype.kind == "f":
        return np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0).clip(0)
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        return samples.astype(samples.dtype.newbyteorder("="), copy=False)
    return samples.clip(0).astype(np.uint32).clip(max=2**16 - 1).astype(np.uint16)


def _size_if_wide(content: bytes) -> tuple[int, ...]:
    """Nothing, unless the header states more than 8 bits a sample."""
    if content.startswith(b"\x89PNG") and content[24:25] == b"\x10":
        return struct.unpack_from(">II", content, 16)
    if content.startswith(tuple(TiffImagePlugin.PREFIXES)):
        file = io.BytesIO(content)
        tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if content[2] == ord("+") else 8])
        file.seek(tags.next)  # type: ignore[arg-type, unused-ignore]
        tags.load(file)
        if max(tags.get(ExifTags.Base.BitsPerSample, [1])) > 8:
            return tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
    netpbm = re.match(rb"P[56]\s+(?:#[^\n]*\n)*(\d+)\s+(\d+)\s+65535\s", content)
    return tuple(map(int, netpbm.groups())) if netpbm else ()


@contextmanager
def _as_frame_error() -> Iterator[None]:
    try:
        yield
    except (FrameError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise FrameError(f"the image is past the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise FrameError(f"corrupt image: the data is none of {', '.join(_FORMATS)}") from error
    except Exception as error:  # damaged bytes raise every kind there is
        raise FrameError(f"corrupt image: {error}") from error
