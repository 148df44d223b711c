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
from tta_ros.frames.encodings import ENCODINGS, Decoder, decode_message
from tta_ros.frames.folders import read_image

SCENE = cv2.resize(np.random.default_rng(0).integers(20, 235, (3, 4, 3), np.uint8), (128, 96))


def decode_file(content, format_=""):
    return decode_message(SimpleNamespace(format=format_, data=content))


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
     ({"height": 95}, "too much"), ({"encoding": "h264"}, "republish"),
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


def narrow(rgb, bits):
    return (rgb * ((2**bits - 1) / 255)).round().astype(np.uint16)


def message_of(pixels, encoding, step=None):
    sizes = {"height": 96, "width": 128, "step": step or pixels[0].nbytes}
    return SimpleNamespace(**sizes, encoding=encoding, is_bigendian=0, data=pixels.tobytes())


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_cameras_depth_is_found_and_holds_in_the_dark(bits):
    decoder = Decoder()
    for rgb in (SCENE, SCENE // 20, SCENE * 0, SCENE // 5, SCENE):
        assert error(decoder(message_of(narrow(rgb, bits), "rgb16")), rgb) == 0


def test_a_stated_depth_wins_and_neither_alpha_nor_embedded_counters_mislead():
    assert error(Decoder(12)(message_of(narrow(SCENE // 20, 12), "rgb16")), SCENE // 20) == 0
    pixels = np.dstack([narrow(SCENE, 10), np.full((96, 128), 65535, np.uint16)])
    pixels[0, :4] = 60_000
    assert error(Decoder()(message_of(pixels, "rgba16"))[1:], SCENE[1:]) == 0


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".ppm"])
def test_a_folder_of_12_bit_files_has_one_depth_even_if_it_begins_in_the_dark(tmp_path, suffix):
    for index, rgb in enumerate(scenes := [SCENE // 20, SCENE]):
        cv2.imwrite(str(tmp_path / f"{index}{suffix}"), narrow(rgb[..., ::-1], 12))
    assert np.array_equal([read_image(tmp_path / f"{index}{suffix}") for index in (0, 1)], scenes)


@pytest.mark.parametrize("white", [1, 255, 65535])
@pytest.mark.parametrize("grey", [False, True])
def test_float_tiffs(white, grey):
    scene = SCENE[..., 1:2] if grey else SCENE
    content = cv2.imencode(".tiff", scene[..., ::-1].astype(np.float32) * (white / 255), [259, 1])[1].tobytes()
    assert error(decode_file(content), scene) == 0


def test_nv24_and_opencvs_four_channels():
    assert error(decode_message(message_of(cv2.cvtColor(SCENE, cv2.COLOR_RGB2BGRA), "8UC4"))) == 0
    yuyv = samples(SCENE.repeat(2, axis=1), "yuyv").reshape(96, 128, 4)  # each pixel with chroma of its own
    planes = np.concatenate([yuyv[..., 0].ravel(), yuyv[..., 1::2].ravel()])
    for step in (128, 3 * 128):
        assert error(decode_message(message_of(planes, "nv24", step))) < 1


@pytest.mark.parametrize(
    ("format_", "stored", "expected"),
    [("rgb8; tiff compressed ", SCENE, SCENE), ("bgr8; tiff compressed ", SCENE[..., ::-1], SCENE),
     ("rgb16; tiff compressed ", narrow(SCENE, 12), SCENE),
     ("rgb16; png compressed bgr16", narrow(SCENE[..., ::-1], 10), SCENE),
     ("bayer_rggb8; png compressed bgr8", SCENE[..., ::-1], SCENE),
     ("bayer_rggb8; png compressed mono8", *[samples(SCENE, "bayer_rggb8")[..., None]] * 2)],
)  # fmt: skip
def test_what_image_transport_hands_to_opencvs_encoder(format_, stored, expected):
    content = cv2.imencode(".tiff" if "tiff" in format_ else ".png", stored)[1].tobytes()
    assert error(decode_file(content, format_), expected) == 0


@pytest.mark.parametrize(("format_", "codec"), [("h264", "H.264 video"), ("hevc", "H.265"), ("", "H.264 or H.265")])
def test_video_is_named_with_the_way_out(format_, codec):
    with pytest.raises(FrameError, match=f"{codec}.*republish"):
        decode_file(b"\0\0\0\1\x67" + bytes(99), format_)


def test_a_mistyped_exif_tag_costs_neither_the_frame_nor_its_orientation():
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 3, 0) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert error(decode_file(file_bytes(SCENE[::-1, ::-1], "JPEG", exif=exif))) < 3
