"""The depot commands from end to end, on a SegFormer that is small enough to train in seconds."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from unittest.mock import Mock

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch
import transformers
from click.testing import CliRunner
from helpers import Oracle, frames, save_tiny_segformer, score, street
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.models import resnet18
from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large

from tta_ros import Segmenter
from tta_ros.cli.main import main
from tta_ros.frames.datasets import open_samples, read_sample
from tta_ros.frames.folders import write_png
from tta_ros.frames.videos import VideoWriter
from tta_ros.training import exemplars, loop, teacher_labels

QUICK = ("--input-size", "96x64", "--precision", "float32")


def results(folder, section=-1):
    return list(json.loads((folder / "report.json").read_text())["results"].values())[section]


def weights(folder):
    return torch.cat([tensor.float().flatten() for tensor in load_file(folder / "model.safetensors").values()])


@pytest.fixture(scope="module")
def model(dataset, tmp_path_factory):
    start, out = save_tiny_segformer(tmp_path_factory.mktemp("start")), tmp_path_factory.mktemp("trained")
    arguments = ["train", dataset / "clear", "--model", start, "--out", out, "--steps", 150, "--learning-rate", 3e-3]
    CliRunner().invoke(main, [*map(str, arguments), *QUICK], catch_exceptions=False)
    return out


def painted(dataset, folder, colour, id_, background):
    """Squares of a new class. `background` is what the rest is labelled as: None for the old classes."""
    random = np.random.default_rng(len(folder.name))
    for index, sample in enumerate(open_samples([dataset / "clear"])):
        rgb, label = (array.copy() for array in read_sample(sample, 19))
        label = label if background is None else np.full_like(label, background)
        top, left = random.integers((66, 130))
        rgb[top : top + 30, left : left + 30], label[top : top + 30, left : left + 30] = colour, id_
        write_png(folder / f"images/{index}.png", rgb)
        write_png(folder / f"labels/{index}.png", label)
    return folder


def test_train_learns_and_leaves_a_folder_that_loads_everywhere(model):
    scores = results(model)
    assert scores["road"]["IoU after"] > 60
    assert scores["mIoU"]["change"] > 15
    assert Segmenter(model).adapter.profiles[""].input_size.tolist() == [96, 64]
    assert transformers.AutoModelForSemanticSegmentation.from_pretrained(model).config.id2label[13] == "car"
    assert not (model / ".training").exists()
    assert "vegetation" in (model / "report.txt").read_text()


def test_a_student_learns_from_a_teacher_on_a_video(cli, model, dataset, tmp_path):
    video = VideoWriter(tmp_path / "drive.mp4", 10)
    for rgb in frames("clear"):
        video.write(rgb)
    video.close()
    arguments = ["train", tmp_path / "drive.mp4", "--model", save_tiny_segformer(tmp_path / "start"), *QUICK]
    assert "has no labels" in cli(*arguments, "--out", tmp_path / "out", status=1)
    arguments += ["--teacher", model, "--validate", dataset / "clear", "--steps", 60, "--learning-rate", 3e-3]
    cli(*arguments, "--out", tmp_path / "out")
    assert results(tmp_path / "out")["mIoU"]["change"] > 10


def test_a_new_model_starts_from_its_encoder(cli, dataset, tmp_path):
    encoder, names = resnet18().state_dict(), [f"thing {index}" for index in range(20)]
    save_file(encoder, tmp_path / "encoder.safetensors")
    start = ["--new", "deeplabv3plus-r18", "--encoder", tmp_path / "encoder.safetensors", "--classes", ",".join(names)]
    cli("train", dataset / "clear", *start, "--out", tmp_path / "out", "--steps", 1, *QUICK)
    trained = smp.from_pretrained(str(tmp_path / "out"))
    assert 0 < (trained.encoder.conv1.weight - encoder["conv1.weight"]).abs().max() < 1e-3
    assert trained.encoder.bn1.running_mean.any()
    assert list(Segmenter(tmp_path / "out").classes.names) == names


def test_a_bare_checkpoint_is_fine_tuned_into_a_folder(cli, dataset, tmp_path):
    save_file(deeplabv3_mobilenet_v3_large(weights_backbone=None).state_dict(), tmp_path / "m.safetensors")
    cli(
        "train", dataset / "clear", "--model", tmp_path / "m.safetensors", "--out", tmp_path / "o", "--steps", 1, *QUICK
    )
    assert len(Segmenter(tmp_path / "o").classes) == 21


def test_self_training_gains_in_fog_from_a_bag(cli, model, dataset, tmp_path):
    cli("bag", dataset / "fog", tmp_path / "bag")
    data = [tmp_path / "bag", "--source", dataset / "clear", "--validate", dataset / "fog"]
    cli(
        "self-train",
        *data,
        "--model",
        model,
        "--out",
        tmp_path / "out",
        "--steps",
        80,
        "--rounds",
        2,
        "--learning-rate",
        1e-3,
        *QUICK,
    )
    assert results(tmp_path / "out")["mIoU"]["change"] > 2
    rows = results(tmp_path / "out", 0).values()
    assert all(row["hard"] for row in rows if row["share before"] < row["source share"] / 2)
    assert {row["hard"] for row in rows} == {True, False}


def test_self_training_never_reads_the_labels_beside_its_frames(cli, model, dataset, tmp_path):
    shutil.copytree(dataset / "fog/images", tmp_path / "bare")
    for name, data in (("a", dataset / "fog"), ("b", tmp_path / "bare")):
        cli("self-train", data, "--model", model, "--out", tmp_path / name, "--steps", 3, "--rounds", 8, *QUICK)
    assert weights(tmp_path / "a").equal(weights(tmp_path / "b"))
    assert not weights(tmp_path / "a").equal(weights(model))


def test_new_classes_chain_and_the_old_stay_even_one_that_looks_like_the_new(cli, dataset, tmp_path):
    model, so_far = "starter", []
    for name, colour, id_, background in [("cone", (255, 110, 0), 19, 255), ("bin", (255, 0, 120), 20, 0)]:
        recordings = painted(dataset, tmp_path / f"{name} recordings", colour, id_, 0)
        labels = painted(dataset, tmp_path / f"{name} labels", colour, id_, background)
        so_far += ["--validate", painted(dataset, tmp_path / f"{name} test", colour, id_, None)]
        arguments = ["--model", model, "--classes", name, "--steps", 60, "--input-size", "160x96", "--labelled", labels]
        cli("add-classes", *arguments, *so_far, "--unlabelled", recordings, "--out", tmp_path / name)
        shutil.rmtree(labels)
        model = tmp_path / name
        assert results(model)[name]["IoU after"] > 50
        assert results(model)["road"]["change"] > -3
    assert results(model, 1)["cone"]["change"] > -3
    assert np.flatnonzero(exemplars.find(str(model), 21).shares).tolist() == [19, 20]
    classes = Segmenter(model).classes
    assert classes.names[18:] == ("bicycle", "cone", "bin")
    assert classes.colours[:20] == Segmenter(tmp_path / "cone").classes.colours
    assert len(set(classes.colours)) == 21


@pytest.mark.parametrize("command", ["self-train", "add-classes"])
@pytest.mark.parametrize("stop", [4, 6])
def test_a_resumed_run_ends_as_an_unbroken_one(cli, model, dataset, tmp_path, monkeypatch, command, stop):
    few = painted(dataset, tmp_path / "few", 255, 19, 0)
    data = {"self-train": ["--rounds", 3], "add-classes": ["--classes", "cone", "--labelled", few, "--unlabelled"]}
    arguments = [command, *data[command], dataset / "fog", "--model", model, "--steps", 12, *QUICK, "--out"]
    cli(*arguments, tmp_path / "whole")
    pace, steps = loop._pace, []

    def interrupted(step, total):
        steps.append(step)
        if len(steps) == stop + 1:
            raise KeyboardInterrupt
        return pace(step, total)

    monkeypatch.setattr(loop, "_pace", interrupted)
    monkeypatch.setattr(loop, "SAVE_PERIOD", 0)
    monkeypatch.setattr(loop, "PERIOD_IN_SAVES", 0)
    cli(*arguments, tmp_path / "broken", status=1)
    assert "differs in seed" in cli(*arguments, tmp_path / "broken", "--seed", 1, status=1)
    cli(*arguments, tmp_path / "broken")
    assert steps == [*range(stop + 1), *range(stop, 12)]
    assert weights(tmp_path / "broken").equal(weights(tmp_path / "whole"))
    assert "--overwrite" in cli(*arguments, tmp_path / "broken", status=1)


@pytest.mark.parametrize(
    ("label", "cause"),
    [(np.full((96, 160), 33, np.uint8), "holds id 33"), (None, "has no label")],
)
def test_a_bad_label_is_named_before_training(cli, model, dataset, tmp_path, label, cause):
    shutil.copytree(dataset / "clear", data := tmp_path / "data")
    (data / "labels/11.png").unlink()
    if label is not None:
        Image.fromarray(label).save(data / "labels/11.png")
    for arguments in (["train", data], ["self-train", dataset / "fog", "--source", data]):
        assert f"11.png {cause}" in cli(*arguments, "--model", model, "--out", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        ("cone", "must have the id 19"),
        ("Car", "already has the class 'Car'"),
        ("a,,b", "distinct"),
        ("a,a", "distinct"),
    ],
)
def test_bad_new_classes(cli, model, dataset, tmp_path, classes, cause):
    arguments = ["--classes", classes, "--labelled", dataset / "clear", "--model", model, "--out", tmp_path / "out"]
    assert cause in cli("add-classes", *arguments, status=1)


def test_two_processes_train_and_resume_under_torchrun(model, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    out = tmp_path / "out"
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    command += ["--master-port", port, "-m", "tta_ros", "self-train", dataset / "fog", "--source", dataset / "clear"]
    command += ["--model", model, "--out", out, "--device", "cpu", "--steps", 80, "--rounds", 4, *QUICK]
    command = [*map(str, command), "--learning-rate", "1e-3", "--validate", str(dataset / "fog")]
    with subprocess.Popen(command) as first:
        while first.poll() is None and not (out / ".training/checkpoint.safetensors").exists():
            time.sleep(0.02)
        assert [len(list((out / f".training/{rank}/frames").iterdir())) for rank in (0, 1)] == [6, 6]
        first.send_signal(signal.SIGTERM)
    second = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert second.returncode == 0, second.stderr
    assert second.stderr.count("Resuming after step") == second.stdout.count("Wrote") == 1
    assert results(out)["mIoU"]["change"] > 2


def test_a_run_does_not_resume_on_corrected_labels(cli, model, dataset, tmp_path, monkeypatch, caplog):
    shutil.copytree(dataset / "clear", data := tmp_path / "data")
    write_png(data / "labels/0.png", np.zeros((5, 7), np.uint8))
    arguments = ["train", data, "--model", model, "--steps", 2, *QUICK, "--out"]
    with monkeypatch.context() as patch:
        patch.setattr(exemplars, "save", Mock(side_effect=KeyboardInterrupt))
        cli(*arguments, tmp_path / "out", status=1)
    assert "0.png is 7x5" in caplog.text
    for label in sorted(data.glob("labels/*"))[1:]:
        Image.open(label).transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(label)
    assert "differs in labelled frames" in cli(*arguments, tmp_path / "out", status=1)
    cli(*arguments, tmp_path / "out", "--overwrite")
    cli(*arguments, tmp_path / "fresh")
    assert weights(tmp_path / "out").equal(weights(tmp_path / "fresh"))


def test_a_model_without_exemplars_finds_them_by_its_report(dataset, tmp_path, caplog):
    labels = painted(dataset, tmp_path / "labels", 255, 19, 0)
    settings = {"command": "add-classes", "classes": "cone", "labelled": [str(labels)], "split": None}
    (tmp_path / "report.json").write_text(json.dumps({"settings": settings}))
    assert exemplars.find(str(tmp_path), 20).shares[19] == 1
    shutil.rmtree(labels)
    assert exemplars.find(str(tmp_path), 20) is None
    assert "may take over 'cone'" in caplog.text


def test_self_train_learns_from_a_better_teacher_and_not_from_a_worse(cli, tmp_path, monkeypatch):
    fog, gains = street("fog", 6), []
    for index, shot in enumerate(fog):
        write_png(tmp_path / "fog/images" / f"{index}.png", shot.rgb)
    for name, teacher in {"better": Oracle(fog), "worse": Oracle(fog, errors=1.0)}.items():
        monkeypatch.setattr(teacher_labels, "load_teacher", lambda *_, teacher=teacher: teacher)
        short = ["--steps", 16, "--rounds", 1, "--batch", 2, "--learning-rate", 3e-4, "--input-size", "160x96"]
        cli("self-train", tmp_path / "fog", "--out", tmp_path / name, *short)
        gains.append(score(Segmenter(tmp_path / name, "frozen"), fog) - score(Segmenter(method="frozen"), fog))
    assert gains[0] > max(gains[1], 0) + 2
    assert teacher.looks == 2 * len(fog)  # its trial, and no labelling
