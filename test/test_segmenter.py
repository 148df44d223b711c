import numpy as np
import pytest
import torch
from cameras import BAYER, EXACT, YUV, raw
from helpers import drive, frames, tiny_segmenter

from tta_ros import Segmenter
from tta_ros.errors import FrameError, SettingError
from tta_ros.frames.encodings import decode_message


@pytest.fixture(scope="module")
def starter():
    return Segmenter(method="frozen")


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (333, 77), (45, 701), (1920, 1080)])
def test_any_size_comes_back_at_that_size(starter, size):
    result = starter(frames("clear", 1, size=size)[0])
    for image in (result.mask, result.confidence):
        assert (image.shape, image.dtype) == (size[::-1], np.uint8)
    assert type(result.domain) is int


def test_views_and_read_only_arrays_are_fine_and_results_are_the_callers_own(starter):
    rgb = drive("clear")[0].rgb
    first = starter(rgb)
    kept = first.mask.copy()
    view = np.asfortranarray(rgb[..., ::-1])[..., ::-1]
    view.flags.writeable = False
    assert np.array_equal(starter(view).mask, kept)
    starter(drive("night")[5].rgb)
    assert np.array_equal(first.mask, kept)
    assert first.confidence[first.mask == drive("clear")[0].label].mean() > first.confidence.mean() > 128


def test_one_scene_gives_one_mask_in_each_colour_encoding(starter):
    rgb = drive("clear")[0].rgb
    result = starter(rgb)
    for encoding in EXACT + BAYER + YUV:
        same = starter(decode_message(raw(rgb, encoding))).mask == result.mask
        # Mosaics and subsampled chroma lose detail, which may tip the pixels that were in doubt.
        assert same.all() if encoding in EXACT else same[result.confidence > 200].mean() > 0.98, encoding


@pytest.mark.parametrize(
    "frame", [None, np.zeros((4, 4, 3)), np.zeros((4, 4), np.uint8), np.zeros((0, 4, 3), np.uint8)]
)
def test_what_is_no_frame(starter, frame):
    with pytest.raises(FrameError):
        starter(frame)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("method", ["tent", "auto"])
def test_it_learns_even_where_the_caller_has_switched_gradients_off(mode, method, tiny_profile):
    plain = tiny_segmenter(method, profile=tiny_profile)
    results = [plain(rgb) for rgb in frames("night")]
    with mode():
        segmenter = tiny_segmenter(method, profile=tiny_profile)
        assert np.array_equal([segmenter(rgb) for rgb in frames("night")][-1].mask, results[-1].mask)
    assert (segmenter.learner_fault, segmenter.steps) == ("", plain.steps)


def test_a_domain_learns_without_touching_another():
    segmenter = tiny_segmenter("compound", learning_rate=0.01)
    for rgb in frames("clear", 4):
        segmenter(rgb)
    clear = segmenter.predict(rgb).mask
    for night in frames("night"):
        segmenter(night)
    assert np.array_equal(segmenter.predict(rgb).mask, clear)
    assert segmenter.adapter.method.state["steps"] == 4


def test_switched_off_it_keeps_what_it_has_and_reset_forgets_it():
    segmenter, rgb = tiny_segmenter("tent", learning_rate=0.05), frames("clear", 1)[0]
    fresh = segmenter(rgb).mask
    segmenter.adapt = False
    learned = segmenter(rgb).mask
    assert np.array_equal(segmenter(rgb).mask, learned)
    assert not np.array_equal(learned, fresh)
    segmenter.reset()
    assert np.array_equal(segmenter(rgb).mask, fresh)


def test_each_camera_has_its_own_domain():
    segmenter = tiny_segmenter()
    pairs = zip(frames("clear"), frames("night", size=(200, 64)), strict=True)
    ids = [(segmenter(day, "front").domain, segmenter(night, "rear").domain) for day, night in pairs]
    assert set(ids[1:]) == {(0, 1)}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(SettingError, match="no such GPU"):
        Segmenter(device="cuda")
