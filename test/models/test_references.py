"""Against other code bases. Each file in references/ holds a model's keys and shapes, and the logits that its own code
(mmsegmentation 1.2.2, or DeepLabV3Plus-Pytorch) gives for IMAGE with `seeded_weights`."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from tta_ros.errors import ModelError
from tta_ros.models.loading import load_network, read_model
from tta_ros.models.making import save_model
from tta_ros.models.mmseg.record import config_of

REFERENCES = Path(__file__).parent / "references"
IMAGE = torch.tensor(np.random.RandomState(0).normal(size=(1, 3, 65, 225)), dtype=torch.float32)
MULTI_GRID = {
    "backbone": {"strides": [1, 2, 2, 1], "dilations": [1, 1, 1, 2], "multi_grid": [2, 4]},
    "decode_head": {"dilations": [1, 2, 4, 6], "align_corners": True},
}
CONFIG = """
norm_cfg = dict(type='SyncBN')
rates = (1, 2, 4, 6)
model = dict(
    backbone=dict(strides=(1, 2, 2, 1), dilations=(1, 1, 1, 2), multi_grid=(2, 4), norm_cfg=norm_cfg),
    decode_head=dict(dilations=rates, align_corners=True))
"""


def seeded_weights(shapes):
    weights = {}
    for key, shape in shapes.items():
        values = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            values *= (4 / np.prod(shape[1:])) ** 0.5
        else:
            values = values / 5 + key.endswith(("weight", "running_var"))
        weights[key] = torch.tensor(values, dtype=torch.float32)
    return weights


def checkpoint(path, reference, **extras):
    stored = np.load(REFERENCES / f"{reference}.npz")
    torch.save({"state_dict": seeded_weights(json.loads(stored["shapes"].item())), **extras}, path)
    return torch.tensor(stored["logits"])


def error(path, theirs):
    network, _ = load_network(path)
    ours = torch.nn.functional.interpolate(
        network(IMAGE), IMAGE.shape[2:], mode="bilinear", align_corners=network.card.align_corners
    )
    return (ours[..., ::5, ::9] - theirs).abs().max() / theirs.std((2, 3)).mean()


@pytest.mark.parametrize(
    ("reference", "name", "extras", "card"),
    [("mmseg_segformer", "iter_160000", {}, {}),
     ("mmseg_deeplab", "deeplabv3plus_r18-d8_512x1024_80k_cityscapes", {}, {}),
     ("mmseg_deeplab_multi_grid", "iter_80000", {"meta": {"cfg": CONFIG}}, {}),
     ("mmseg_deeplab_multi_grid", "latest", {}, {"architecture": MULTI_GRID}),
     ("vainf_mobilenet", "best_deeplabv3plus_mobilenet_cityscapes_os16", {}, {}),
     ("vainf_resnet_separable", "best_deeplabv3plus_resnet50_cityscapes_os8", {}, {})],
)  # fmt: skip
def test_logits_are_those_of_the_models_own_code_before_and_after_saving(tmp_path, reference, name, extras, card):
    theirs = checkpoint(tmp_path / f"{name}.pth", reference, **extras)
    (tmp_path / f"{name}.tta_ros.json").write_text(json.dumps(card))
    assert error(tmp_path / f"{name}.pth", theirs) < 1e-3
    save_model(*read_model(str(tmp_path / f"{name}.pth"))[:2], tmp_path / "saved")
    assert error(tmp_path / "saved", theirs) < 1e-3


def test_the_card_gives_the_output_stride_that_a_renamed_file_has_lost(tmp_path, caplog):
    theirs = checkpoint(tmp_path / "best.pth", "vainf_mobilenet")
    assert error(tmp_path / "best.pth", theirs) < 1e-3
    assert "taken to have output stride 16" in caplog.text
    (tmp_path / "best.tta_ros.json").write_text('{"architecture": {"output_stride": 8}}')
    assert error(tmp_path / "best.pth", theirs) > 0.1


def test_classes_and_normalisation_come_from_mmsegmentations_record(tmp_path):
    config = "img_norm_cfg = dict(mean=[51, 102, 153], std=[255, 255, 51], to_rgb=True)"
    meta = {"CLASSES": ("a", "b", "c"), "PALETTE": [[9, 9, 9]] * 3, "config": config}
    checkpoint(tmp_path / "m.pth", "mmseg_segformer", meta=meta)
    card = read_model(str(tmp_path / "m.pth"))[1]
    assert (card.classes.names, card.classes.colours[2]) == (("a", "b", "c"), (9, 9, 9))
    assert (card.mean, card.std) == ((0.2, 0.4, 0.6), (1, 1, 0.2))
    checkpoint(tmp_path / "m.pth", "mmseg_segformer", meta={"config": config.replace("True", "False")})
    with pytest.raises(ModelError, match="BGR"):
        read_model(str(tmp_path / "m.pth"))


def test_a_recorded_config_is_never_run(tmp_path):
    config = config_of({"cfg": f"model = dict(a=open({str(tmp_path / 'ran')!r}, 'w'), b=(1, 2))"})
    assert config == {"model": {"a": None, "b": (1, 2)}}
    assert not (tmp_path / "ran").exists()
