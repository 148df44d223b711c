import math
import shutil

import cv2
import numpy as np
import pytest
import torch
from helpers import drive, frames

from tta_ros.domains.summary import WET
from tta_ros.errors import DataError
from tta_ros.frames.folders import write_png
from tta_ros.storage import Stored
from tta_ros.teacher import weather
from tta_ros.teacher.backbone import Backbone
from tta_ros.teacher.name_fitting import drawn_frames, fit_namer, real_frames, with_wet_lens
from tta_ros.teacher.namer import KIND, SHIPPED, Namer

SIZE = (336, 196)
SCENE = drive("clear", 1)[0]


@pytest.fixture(scope="module")
def tiny_backbone(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=1, image_size=56, patch_size=14)
    Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("backbone"))
    return folder


@pytest.fixture(scope="module")
def backbone(tiny_backbone):
    return Backbone(tiny_backbone, torch.device("cpu"))


def shots(count=6, **conditions):
    random = np.random.default_rng(0)
    return [shot for word, kind in conditions.items() for shot in real_frames(word, frames(kind, count), random)]


def test_fitted_names_hold_on_other_frames_at_other_sizes_and_after_saving(backbone, tmp_path):
    namer = fit_namer(backbone, shots(yard="clear", tunnel="night", wet="fog"))
    namer.added_to(Stored("profile", "", {"kept": 1}, {"also": np.ones(2)})).write(tmp_path / "profile")
    stored = Stored.read(tmp_path / "profile", "profile")
    assert (stored.facts["kept"], len(stored.arrays["also"])) == (1, 2)
    for word, kind in {"yard": "clear", "tunnel": "night", "wet": "fog"}.items():
        evidence = Namer.found_in(stored)(backbone(frames(kind, 1, start=300)[0], (448, 252)))
        assert max(evidence, key=evidence.get) == word
        assert sum(map(math.exp, evidence.values())) == pytest.approx(1)
    assert Namer.found_in(Stored("profile", "", {}, {})) is None


@pytest.mark.parametrize(
    ("count", "conditions", "cause"),
    [
        (6, {"yard": "clear"}, "two conditions"),
        (2, {"a": "clear", "b": "fog"}, r"a \(2\)"),
        (6, {"a": "clear", WET: "fog"}, "kept"),
    ],
)
def test_unfit_folders_are_refused(backbone, count, conditions, cause):
    with pytest.raises(DataError, match=cause):
        fit_namer(backbone, shots(count, **conditions))


def test_drops_are_rain_and_a_warning_that_own_names_inherit(backbone):
    small = [cv2.resize(plane, (96, 54), interpolation=cv2.INTER_NEAREST) for plane in (SCENE.rgb, SCENE.label)]
    drawn = fit_namer(backbone, drawn_frames([small] * 20, np.random.default_rng(0)))
    assert drawn.words == Namer.found_in(Stored.read(SHIPPED, KIND)).words
    own, tokens = fit_namer(backbone, shots(yard="clear", tunnel="night")), backbone(SCENE.rgb, SIZE)
    assert with_wet_lens(own, drawn)(tokens) == pytest.approx(own(tokens) | {WET: drawn(tokens)[WET]}, abs=1e-3)
    assert with_wet_lens(own, Namer.found_in(Stored.read(SHIPPED, KIND))) is own  # another backbone's


def test_drawn_fog_thickens_with_distance_and_drawn_snow_lies_beside_the_road():
    road, pavement = SCENE.label == weather.ROAD, SCENE.label == weather.SIDEWALK
    rows = np.indices(road.shape)[0]
    far, near = road & (rows < np.percentile(rows[road], 5)), road & (rows > np.percentile(rows[road], 80))
    fog, snow = (
        np.mean([weather.draw(kind, SCENE.rgb, SCENE.label, np.random.default_rng(seed)) for seed in range(3)], 0)
        - SCENE.rgb
        for kind in ("fog", "snow")
    )
    assert fog[far].mean() > fog[near].mean() + 15
    assert snow[pavement].mean() > snow[near].mean() + 15


@pytest.mark.parametrize("fill", [weather.ROAD, weather.SKY, 255])
def test_weather_is_drawn_whatever_the_labels_show(fill):
    rgb, label = SCENE.rgb[100:140, 100:170], np.full((40, 70), fill, np.uint8)
    for kind in weather.KINDS:
        with np.errstate(invalid="raise", divide="raise"):
            assert weather.draw(kind, rgb, label, np.random.default_rng(0)).shape == rgb.shape


@pytest.fixture
def folders(tmp_path):
    for word, condition in {"yard": "clear", "salle obscure": "night"}.items():
        for index, rgb in enumerate(frames(condition, 6)):
            write_png(tmp_path / "conditions" / word / f"{index}.png", rgb)
    (tmp_path / "conditions" / "yard" / "torn.png").write_bytes(b"\x89PNG")
    return tmp_path / "conditions"


def test_names_join_a_profile_which_keeps_all_else(cli, folders, tiny_profile, tiny_backbone, tmp_path):
    shutil.copy(tiny_profile, profile := tmp_path / "profile")
    arguments = ("fit-names", folders, "--profile", profile, "--teacher", tiny_backbone)
    assert "salle obscure, yard" in cli(*arguments)
    before, after = (Stored.read(path, "profile") for path in (tiny_profile, profile))
    assert Namer.found_in(after).words == ("salle obscure", "yard")
    assert after.model == before.model
    assert all((after.arrays[name] == array).all() for name, array in before.arrays.items())
    assert "--overwrite" in cli(*arguments, status=1)


def test_bad_arguments_are_refused_and_nothing_is_written(cli, folders, tmp_path):
    assert "--profile or --out" in cli("fit-names", folders, status=2)
    assert "two or more" in cli("fit-names", folders / "yard", "--out", tmp_path / "names", status=1)
    assert "no profile" in cli("fit-names", folders, "--profile", tmp_path / "names", status=1)
    assert not (tmp_path / "names").exists()
