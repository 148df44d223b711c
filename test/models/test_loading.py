import json
import os

import pytest
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F
from helpers import TINY_SEGFORMER, frames, save_tiny_segformer, tiny_model
from safetensors.torch import load_file, save_file
from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large, deeplabv3_resnet50
from transformers import SegformerConfig, SegformerForSemanticSegmentation

from tta_ros import Segmenter
from tta_ros.config import METHODS
from tta_ros.errors import ModelError
from tta_ros.models.card import Card
from tta_ros.models.loading import STARTER, load_network
from tta_ros.models.network import logits_of

IMAGE = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))
FAMILIES = {
    "segformer": lambda: SegformerForSemanticSegmentation(SegformerConfig(**TINY_SEGFORMER, initializer_range=0.3)),
    "deeplabv3plus": lambda: smp.DeepLabV3Plus("resnet18", encoder_weights=None, classes=19),
    "deeplabv3": lambda: deeplabv3_resnet50(weights_backbone=None, num_classes=19, aux_loss=True),
    "mobilenet": lambda: deeplabv3_mobilenet_v3_large(weights_backbone=None, num_classes=19),
}


@pytest.fixture(scope="module", params=FAMILIES)
def saved(request, tmp_path_factory):
    """A library's model, and its checkpoint as training scripts write them."""
    torch.manual_seed(0)
    model, path = FAMILIES[request.param]().eval(), tmp_path_factory.mktemp("model") / "best.pth"
    torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in model.state_dict().items()}}, path)
    return model, path


@pytest.fixture
def folder(tmp_path):
    FAMILIES["segformer"]().save_pretrained(tmp_path)
    return tmp_path


def test_a_checkpoint_computes_what_its_library_does(saved):
    model, path = saved
    network, _ = load_network(path)
    with torch.no_grad():
        theirs = logits_of(model(IMAGE))
        ours = network.upsample(network(IMAGE), theirs.shape[2:])
    assert F.mse_loss(ours, theirs) < 1e-8 * theirs.square().mean()
    assert network.classes.names[13] == "car"


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_on_every_family(saved, method):
    segmenter = Segmenter(saved[1], method, input_size=(48, 32))
    for rgb in frames("fog", 2, size=(67, 45)):
        assert segmenter(rgb).mask.shape == (45, 67)
    assert not segmenter.learner_fault
    assert segmenter.steps == (0 if method in ("frozen", "norm") else 2)


@pytest.mark.parametrize("fault", ["missing", "unexpected", "misshapen"])
def test_weights_that_do_not_fit_are_an_error(saved, fault, tmp_path):
    weights = saved[0].state_dict()
    name = next(key for key in weights if key.endswith("running_var"))
    changes = {"missing": {}, "unexpected": {name: weights[name], "extra": IMAGE}, "misshapen": {name: torch.ones(3)}}
    save_file(
        {key: value for key, value in weights.items() if key != name} | changes[fault], tmp_path / "m.safetensors"
    )
    with pytest.raises(ModelError, match=f"1 {fault}"):
        load_network(tmp_path / "m.safetensors")


def test_a_checkpoint_never_runs_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Payload()}, tmp_path / "model.pth")
    with pytest.raises(ModelError, match="could run code"):
        load_network(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["model.pth", "model.safetensors"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"PK\x03\x04 cut"])
def test_a_file_that_is_no_checkpoint(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=name):
        load_network(tmp_path / name)


def test_names_colours_and_preprocessing_travel_with_a_folder(folder):
    config = json.loads((folder / "config.json").read_text())
    config["id2label"] = {str(index): f"thing {index}" for index in reversed(range(19))}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text('{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.25]}')
    network, _ = load_network(folder)
    assert network.classes.names[10] == "thing 10"
    white = network.preprocess(torch.full((4, 4, 3), 255, dtype=torch.uint8), (4, 4))
    assert white[0, :, 0, 0].tolist() == pytest.approx([1, 1, 2])
    card = {"classes": list("abcdefghijklmnopqrs"), "colours": [[1, 2, 3]] * 19}
    (folder / "tta_ros.json").write_text(json.dumps(card), encoding="utf-8-sig")
    classes = load_network(folder / "model.safetensors")[0].classes
    assert (classes.names[1], classes.colours[1]) == ("b", (1, 2, 3))


@pytest.mark.parametrize(
    ("card", "cause"),
    [('{"colors": []}', "did you mean 'colours'"), ('{"classes": ["a", "b"]}', "2 are named"), ("{", "not valid JSON"),
     ('{"mean": [124, 116, 104]}', "from 0 to 1"), ('{"input_size": "960x540"}', "2 numbers")],
)  # fmt: skip
def test_a_bad_card_names_the_cause(folder, card, cause):
    (folder / "tta_ros.json").write_text(card)
    with pytest.raises(ModelError, match=cause):
        load_network(folder)


def test_the_hub_layout_loads_without_its_config(folder, tmp_path_factory):
    alone = tmp_path_factory.mktemp("alone") / "weights.safetensors"
    save_file(load_file(folder / "model.safetensors"), alone)
    assert load_network(alone)[0](IMAGE).equal(load_network(folder)[0](IMAGE))


def test_a_module_is_copied_and_never_changed():
    model = tiny_model().train()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    segmenter = Segmenter(model, "cotta")
    segmenter(frames("fog", 1)[0])
    assert model.training
    assert all(value.equal(before[key]) for key, value in model.state_dict().items())


@pytest.mark.parametrize("norm", [lambda n: torch.nn.GroupNorm(2, n), torch.nn.InstanceNorm2d, torch.nn.Identity])
def test_other_norm_layers(norm):
    model = tiny_model(norm=norm)
    assert torch.allclose(load_network(model)[0](IMAGE), model(IMAGE), atol=1e-4)
    segmenter = Segmenter(model)
    assert [segmenter(rgb).mask.shape for rgb in frames("fog", 2)] == [(96, 160)] * 2
    assert not segmenter.learner_fault


def test_input_sizes():
    card = Card(input_size=(960, 544), multiple=16)
    assert card.fit((1920, 1080), None) == (960, 544)
    assert card.fit((640, 480), None) == (640, 480)
    assert card.fit((2, 2), None) == (64, 64)
    assert card.fit((1920, 1080), (960, 540)) == (960, 544)


def test_the_starter_is_small_and_complete():
    assert sum(path.stat().st_size for path in STARTER.iterdir()) <= 25e6
    assert "non-commercial" in (STARTER / "README.md").read_text()
    assert Segmenter().adapter.profiles


def test_a_folder_named_starter_wins_once_it_holds_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "starter").mkdir()
    assert load_network("starter")[1] == STARTER / "profile.safetensors"
    save_tiny_segformer(tmp_path / "starter")
    assert load_network("starter")[0].fingerprint == load_network(tmp_path / "starter")[0].fingerprint
