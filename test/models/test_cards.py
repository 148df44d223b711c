import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import SegformerImageProcessor

from tta_ros.errors import ModelError
from tta_ros.models.card import Card, read_card_file, with_keys, write_card_file
from tta_ros.models.preprocessor import with_hub_files

CITYSCAPES = {"id2label": {str(index): f"LABEL_{index}" for index in range(19)}}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 600) | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["height", "width", "shortest_edge"]), inner)
    ),
)


def card_of(preprocessor, config=None, **overrides):
    return with_hub_files(Card(), config or {}, preprocessor, Path("model"), overrides)


@pytest.mark.parametrize(
    ("colours", "meant"),
    [([[0.5, 0.25, 0.0], [1, 1, 1]], ((128, 64, 0), (255, 255, 255))),
     ([[1, 0, 0], [0, 1, 0]], ((255, 0, 0), (0, 255, 0))),
     ([[0, 0, 1], [127.6, 2.0, 0]], ((0, 0, 1), (128, 2, 0)))],
)  # fmt: skip
def test_colours_on_either_scale(colours, meant):
    assert with_keys(Card(), {"classes": ["a", "b"], "colours": colours}, "card").classes.colours == meant


@pytest.mark.parametrize(
    "keys",
    [{}, {"do_normalize": False}, {"do_rescale": False, "do_normalize": False}, {"image_mean": 0.5, "image_std": 0.25},
     {"rescale_factor": 1 / 127.5, "image_mean": [1, 1, 1], "image_std": [1, 1, 1]},
     {"do_rescale": False, "image_mean": [123.7, 116.3, 103.5], "image_std": [58.4, 57.1, 57.4]}],
)  # fmt: skip
def test_pixels_are_those_of_the_librarys_processor(tmp_path, keys):
    processor = SegformerImageProcessor(do_resize=False, **keys)
    processor.save_pretrained(tmp_path)
    card = card_of(json.loads((tmp_path / "preprocessor_config.json").read_text()))
    rgb = np.random.RandomState(0).randint(0, 256, (6, 5, 3), np.uint8)
    theirs = np.asarray(processor(rgb)["pixel_values"][0]).transpose(1, 2, 0)
    assert np.allclose((rgb / 255 - card.mean) / card.std, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("keys", "config", "size"),
    [({"size": 512}, {}, (1024, 544)), ({"size": {"height": 512, "width": 512}}, CITYSCAPES, (1024, 544)),
     ({"size": {"height": 512, "width": 512}}, {}, (512, 512)), ({"size": None}, {}, (1024, 544)),
     ({"size": 640}, {}, (640, 640)), ({"size": [360, 640]}, {}, (640, 360)),
     ({"size": {"shortest_edge": 360, "height": None}}, {}, (640, 360)),
     ({"size": {"longest_edge": 640}}, {}, (640, 360)),
     ({"size": 64, "do_resize": False}, {}, (1024, 544))],
)  # fmt: skip
def test_sizes(keys, config, size):
    assert card_of(keys, config).input_size == size


@pytest.mark.parametrize(
    "keys",
    [{"do_center_crop": True}, {"do_flip_channel_order": True}, {"do_pad": True}, {"size": "big"}, {"image_std": 0}],
)
def test_what_is_not_honoured_is_refused_by_name(keys):
    with pytest.raises(ModelError, match=next(iter(keys))):
        card_of(keys)


def test_the_card_settles_a_preprocessor_that_contradicts_itself():
    with pytest.raises(ModelError, match=r"unscaled.*tta_ros\.json"):
        card_of({"do_rescale": False})
    assert card_of({"do_rescale": False, "do_pad": False}, mean=0.5, std=0.5) == Card()


@given(st.dictionaries(st.sampled_from(["size", "size_divisor", "image_mean", "image_std", "rescale_factor"]), VALUES))
def test_any_preprocessor_gives_a_usable_card_or_a_message(keys):
    with suppress(ModelError):
        card = card_of(keys)
        assert min(card.fit((640, 480), None)) >= 64
        assert min(card.std) > 0


@given(keys=st.dictionaries(st.sampled_from(["colours", "mean", "std", "input_size", "multiple"]), VALUES, max_size=2))
def test_any_card_survives_writing_or_gives_a_message(tmp_path_factory, keys):
    try:
        card = with_keys(Card(), {"classes": ["a", "é"], **keys}, "card")
    except ModelError:
        return
    write_card_file(card, path := tmp_path_factory.mktemp("card") / "tta_ros.json")
    assert with_keys(Card(), read_card_file(path), path) == card
