import shutil

import pytest
import torch
from helpers import frames, tiny_model
from torch import nn

from tta_ros import Segmenter
from tta_ros.errors import ModelError
from tta_ros.models.loading import load_network, read_model
from tta_ros.models.making import change_classes, save_model

IMAGE = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def net_file(folder, expression="tiny_model()", card="{}"):
    (folder / "neighbour_of_net.py").write_text("from helpers import tiny_model\n")
    lines = ["import torch", "from torch import nn", "from neighbour_of_net import tiny_model", "def build():"]
    (folder / "net.py").write_text("\n".join([*lines, "    torch.manual_seed(0)", f"    return {expression}"]))
    (folder / "net.tta_ros.json").write_text(card)
    return folder / "net.py"


def test_a_file_is_its_module_with_a_card(tmp_path):
    network, _ = load_network(net_file(tmp_path, card='{"classes": ["a", "b", "c", "d", "e"], "multiple": 8}'))
    assert torch.allclose(network(IMAGE), tiny_model()(IMAGE), atol=1e-4)
    assert network.fingerprint == load_network(tiny_model())[0].fingerprint
    assert (network.classes.names[4], network.card.fit((99, 99), (70, 70)), len(network.norms)) == ("e", (72, 72), 2)


def test_a_final_softmax_is_undone(tmp_path):
    network, _ = load_network(net_file(tmp_path, "tiny_model().append(nn.Softmax(1))"))
    assert torch.allclose(network(IMAGE).softmax(1), tiny_model()(IMAGE).softmax(1), atol=1e-4)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("{}", "must return an nn.Module, not dict"), ("0\ndel build", "must define build"),
     ("nn.Flatten()", "must return logits"), ("nn.Conv2d(4, 2, 1)", "fails on an image of 1024x544.*4 channels")],
)  # fmt: skip
def test_a_file_that_gives_no_network(tmp_path, expression, cause):
    with pytest.raises(ModelError, match=cause):
        load_network(net_file(tmp_path, expression))


def test_a_network_of_one_size_is_given_that_size(tmp_path):
    path = net_file(tmp_path, "tiny_model().append(nn.Linear(40, 40))", '{"input_size": [160, 96]}')
    assert load_network(path)[0].card.fit((640, 480), None) == (160, 96)


def test_one_channel_is_the_grey_of_the_frame(tmp_path):
    path = net_file(tmp_path, "nn.Conv2d(1, 2, 1)", '{"mean": 0.25, "std": [0.5]}')
    network, _ = load_network(path)
    frame = torch.tensor([200, 100, 50], dtype=torch.uint8).expand(64, 64, 3)
    grey = torch.full((1, 1, 64, 64), (124.2 / 255 - 0.25) / 0.5)
    torch.manual_seed(0)
    assert torch.allclose(network(network.preprocess(frame, (64, 64))), nn.Conv2d(1, 2, 1)(grey), atol=1e-5)


def test_a_one_channel_module_adapts_and_says_what_it_assumes(caplog):
    segmenter = Segmenter(nn.Sequential(nn.Conv2d(1, 3, 1), tiny_model()), "tent")
    segmenter(frames("fog", 1)[0])
    assert segmenter.steps == 1
    assert "no single mean and std" in caplog.text


def test_a_trained_folder_keeps_new_classes_and_runs_code_only_by_name(tmp_path):
    body, card, _ = read_model(str(net_file(tmp_path, "tiny_model().append(nn.Conv2d(5, 3, 1, bias=False))")))
    classes = change_classes(body, card.classes, [*card.classes.names, "cone"])
    save_model(body, type(card)(classes), tmp_path / "scratch")
    shutil.move(tmp_path / "scratch", tmp_path / "out")
    with pytest.raises(ModelError, match=r"name it as the model: .*trained\.py"):
        load_network(tmp_path / "out")
    again = read_model(str(tmp_path / "out/trained.py"))
    assert again[0](IMAGE).equal(body(IMAGE))
    save_model(*again[:2], tmp_path / "out")  # over itself
    assert load_network(tmp_path / "out/trained.py")[0].classes.names[3] == "cone"


def test_classes_stay_where_the_logits_come_from_no_last_convolution(tmp_path):
    body, card, _ = read_model(str(net_file(tmp_path, "tiny_model().append(nn.BatchNorm2d(5))")))
    with pytest.raises(ModelError, match="cannot be changed"):
        change_classes(body, card.classes, ["a", "b"])


def test_train_takes_a_file(tmp_path, dataset, cli):
    path = net_file(tmp_path, "tiny_model(19)")
    cli("train", dataset / "clear", "--model", path, "--steps", 2, "--batch", 2, "--out", tmp_path / "out")
    trained, profile = load_network(tmp_path / "out/trained.py")
    assert trained.fingerprint != load_network(path)[0].fingerprint
    assert profile.is_file()
