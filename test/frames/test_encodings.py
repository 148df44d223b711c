import struct
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from cameras import BAYER, EXACT, GREY, YUV, file_bytes, raw, samples
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tta_ros.errors import FrameError
from tta_ros.frames.encodings import ENCODINGS, decode_file, decode_message

SCENE = cv2.resize(np.random.default_rng(0).integers(20, 235, (3, 4, 3), np.uint8), (128, 96))


def error(rgb, expected=SCENE):
    return np.abs(rgb.astype(int) - expected).mean()


@pytest.mark.parametrize("encoding", EXACT + BAYER + YUV + GREY)
@pytest.mark.parametrize("padding", [0, 3, 64])
@pytest.mark.parametrize("big_endian", [False, True])
def test_every_encoding_gives_the_scene(encoding, padding, big_endian):
    rgb = decode_message(raw(SCENE, encoding, padding=padding, big_endian=big_endian))
    assert rgb.shape == SCENE.shape
    assert error(rgb, SCENE[..., 1:2] if encoding in GREY else SCENE) <= (1.5 if encoding in BAYER + YUV else 0)


def test_nv12_whose_step_counts_the_chroma_plane():
    message = raw(SCENE, "nv12")
    message.step = message.step * 3 // 2
    assert error(decode_message(message)) < 1.5


@pytest.mark.parametrize(
    ("format_", "kind"),
    [("jpeg", "JPEG"), ("jpg", "JPEG"), ("", "JPEG"), ("png", "PNG"), ("jpeg", "PNG"), ("image/jpeg", "JPEG"),
     ("rgb8; jpeg compressed bgr8", "JPEG"), ("bgr8; png compressed bgr8", "PNG"), ("rgb8; jpeg compressed ", "JPEG")],
)  # fmt: skip
def test_compressed_format_strings(format_, kind):
    assert error(decode_message(SimpleNamespace(format=format_, data=file_bytes(SCENE, kind)))) < 3


def test_compressed_mosaic_and_swapped_channels():
    mosaic = file_bytes(samples(SCENE, "bayer_grbg8"), "PNG")
    assert error(decode_message(SimpleNamespace(format="bayer_grbg8; png compressed ", data=mosaic))) < 1.5
    swapped = cv2.imencode(".png", SCENE)[1].tobytes()
    assert error(decode_message(SimpleNamespace(format="rgb8; png compressed rgb8", data=swapped))) == 0


def test_png_flavours():
    green, palette = SCENE[..., 1], Image.fromarray(SCENE).quantize(256)
    assert error(decode_file(file_bytes(green, "PNG")), green[..., None]) == 0
    assert error(decode_file(file_bytes(green.astype(np.uint16) * 257, "PNG")), green[..., None]) == 0
    assert error(decode_file(file_bytes(np.dstack([SCENE, green]), "PNG"))) == 0
    assert error(decode_file(cv2.imencode(".png", SCENE[..., ::-1].astype(np.uint16) * 257)[1].tobytes())) == 0
    assert error(decode_file(file_bytes(palette, "PNG")), np.asarray(palette.convert("RGB"))) == 0


def test_a_photo_is_turned_as_its_exif_says():
    exif = Image.Exif()
    exif[0x0112] = 3
    assert error(decode_file(file_bytes(SCENE[::-1, ::-1], "JPEG", exif=exif))) < 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"data": b"123"}, "truncated"), ({"encoding": "rgb9"}, "unknown encoding 'rgb9'"), ({"width": 0}, "empty"),
     ({"step": 5}, "step of 5"), ({"encoding": "16UC1"}, "depth"), ({"encoding": "32FC1"}, "depth"),
     ({"width": 50_000, "height": 50_000}, "limit"), ({"encoding": "nv12", "height": 95}, "even")],
)  # fmt: skip
def test_bad_raw_frames_name_the_cause(change, cause):
    with pytest.raises(FrameError, match=cause):
        decode_message(SimpleNamespace(**{**vars(raw(SCENE, "rgb8")), **change}))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_cut_file_is_refused(kind):
    content = file_bytes(SCENE, kind)
    with pytest.raises(FrameError, match="corrupt"):
        decode_file(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_a_small_file_that_claims_to_be_huge_is_refused_from_its_header(side):
    content = file_bytes(SCENE, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    with pytest.raises(FrameError, match="limit"):
        decode_file(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


@given(st.sampled_from(sorted(ENCODINGS)), *[st.integers(0, 6)] * 2, st.integers(0, 50), st.integers(0, 400))
def test_any_raw_message_gives_a_frame_of_its_size_or_a_frame_error(encoding, width, height, step, size):
    fields = {"encoding": encoding, "width": width, "height": height, "step": step, "is_bigendian": 0}
    try:
        rgb = decode_message(SimpleNamespace(**fields, data=bytes(size)))
    except FrameError:
        return
    assert (rgb.shape, rgb.dtype) == ((height, width, 3), np.uint8)


@given(st.sampled_from(["JPEG", "PNG"]), st.integers(0, 700), st.binary(min_size=1, max_size=8))
def test_any_damage_to_a_file_gives_a_frame_or_a_frame_error(kind, place, junk):
    content = file_bytes(SCENE, kind)
    try:
        rgb = decode_file(content[:place] + junk + content[place + len(junk) :])
    except FrameError:
        return
    assert (rgb.shape[2], rgb.dtype) == (3, np.uint8)
