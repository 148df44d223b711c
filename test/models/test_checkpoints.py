import argparse
import json
import pickle
import shutil

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch
from helpers import frames, tiny_model
from torch import export, jit
from torchvision.models import get_model

from tta_ros import Segmenter
from tta_ros.errors import ModelError
from tta_ros.models.checkpoint import read_checkpoint_file
from tta_ros.models.loading import load_network, read_model
from tta_ros.models.making import change_classes
from tta_ros.models.network import logits_of

IMAGE = torch.randn(1, 3, 128, 160, generator=torch.Generator().manual_seed(0))


class AttributeDict(dict):
    pass


@torch.no_grad()
def assert_same_logits(network, theirs):
    ours = torch.nn.functional.interpolate(
        network(IMAGE), theirs.shape[2:], mode="bilinear", align_corners=network.card.align_corners
    )
    assert (ours - theirs).abs().max() < 1e-3 * theirs.std()


@pytest.mark.parametrize("name", ["fcn_resnet50", "lraspp_mobilenet_v3_large"])
def test_torchvisions_models_load_and_take_more_classes(tmp_path, name):
    model = get_model(name, weights_backbone=None, num_classes=4).eval()
    torch.save(model.state_dict(), tmp_path / "m.pth")
    assert_same_logits(load_network(tmp_path / "m.pth")[0], logits_of(model(IMAGE)))
    body, card, _ = read_model(str(tmp_path / "m.pth"))
    before = body(IMAGE)
    change_classes(body, card.classes, [*card.classes.names, "cone"])
    assert torch.allclose(body(IMAGE), torch.cat([before, before.mean(1, keepdim=True) - 3], dim=1), atol=1e-3)


@pytest.mark.parametrize("arch", ["Unet", "FPN", "PAN"])
def test_a_lightning_checkpoint_of_an_architecture_in_the_card(tmp_path, arch):
    architecture = {"arch": arch, "encoder_name": "mobilenet_v2"}
    model = smp.create_model(**architecture, encoder_weights=None, classes=4).eval()
    weights = {f"model.{key}": value for key, value in model.state_dict().items()}
    weights |= {"mean": torch.full((1, 3, 1, 1), 0.5), "std": torch.ones(1, 3, 1, 1), "loss_fn.weight": torch.ones(4)}
    torch.save({"epoch": 9, "state_dict": weights}, tmp_path / "epoch=9.ckpt")
    (tmp_path / "epoch=9.tta_ros.json").write_text(json.dumps({"architecture": architecture}))
    segmenter = Segmenter(tmp_path / "epoch=9.ckpt", "frozen", device="cpu", precision="float32")
    assert_same_logits(segmenter.network, model(IMAGE))
    assert segmenter.network.card.mean == (0.5, 0.5, 0.5)
    assert segmenter(frames("fog", 1, size=(40, 30))[0]).mask.shape == (30, 40)  # PAN fails below 128


@pytest.mark.skipif(torch.__version__ < "2.6", reason="PyTorch cannot pass over objects")
def test_objects_beside_the_weights_are_passed_over_and_never_made(tmp_path):
    class Payload:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    extras = [argparse.Namespace(out=tmp_path), AttributeDict(rate=1, seed=2), np.arange(3), np.float64(0.7)]
    torch.save({"state_dict": {"w": torch.ones(1)}, "extras": [*extras, Payload()]}, tmp_path / "m.ckpt")
    assert list(read_checkpoint_file(tmp_path / "m.ckpt").weights) == ["w"]
    assert not (tmp_path / "ran").exists()


def test_the_format_from_before_1_6_is_read_if_pytorch_can_do_so_safely(tmp_path):
    old = {"model_state": {"w": torch.ones(1)}, "best_score": np.float64(0.7)}
    torch.save(old, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    torch.save(torch.ones(1), tmp_path / "plain.pth", _use_new_zipfile_serialization=False)
    try:
        torch.load(tmp_path / "plain.pth", weights_only=True)
    except pickle.UnpicklingError:
        with pytest.raises(ModelError, match=r"before PyTorch 1\.6.*torch\.save"):
            read_checkpoint_file(tmp_path / "old.pth")
    else:
        assert list(read_checkpoint_file(tmp_path / "old.pth").weights) == ["w"]


def test_a_pickled_module_is_refused(tmp_path):
    torch.save(tiny_model(), tmp_path / "m.pth")
    with pytest.raises(ModelError, match="Python objects"):
        load_network(tmp_path / "m.pth")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "kind", "write"),
    [("m.pt", "a TorchScript archive", lambda file: jit._trace.trace(tiny_model(), IMAGE).save(file.name)),
     ("m.pt", "a torch.export archive", lambda file: export.save(export.export(tiny_model(), (IMAGE,)), file)),
     ("m.ONNX", "an ONNX graph", lambda file: file.write(b"\x08\x08\x12\x07pytorch"))],
)  # fmt: skip
def test_an_exported_graph_is_named_with_the_way_to_go(tmp_path, name, kind, write):
    with (tmp_path / name).open("wb") as file:
        write(file)
    with pytest.raises(ModelError, match=rf"is {kind}.*build\(\)"):
        load_network(tmp_path / name)
