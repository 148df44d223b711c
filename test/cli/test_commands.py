import csv
import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import frames
from PIL import Image

from tta_ros import Segmenter
from tta_ros.cli import demo
from tta_ros.cli.main import main
from tta_ros.config import Settings
from tta_ros.evaluation.report import plots
from tta_ros.frames.folders import write_png
from tta_ros.frames.simulation import WEATHER, simulate
from tta_ros.frames.sources import open_recording


def rows(out):
    with (out / "frames.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("command", main.commands)
def test_help(cli, command):
    assert "Usage" in cli(command, "--help")


def test_help_imports_nothing_heavy():
    check = "import sys, tta_ros.cli.main; sys.exit(bool({'torch', 'numpy', 'rclpy'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_run_writes_what_the_api_gives(cli, dataset, tmp_path):
    cli("run", dataset / "fog", "--out", tmp_path)
    segmenter = Segmenter()
    for index, rgb in enumerate(frames("fog")):
        assert np.array_equal(Image.open(tmp_path / f"masks/{index}.png"), segmenter(rgb).mask)
    assert [(row["frame"], row["domain_name"]) for row in rows(tmp_path)] == [(str(i), "fog") for i in range(12)]
    assert open_recording(tmp_path / "overlay.mp4").length == 12


def test_run_skips_bad_frames_keeps_names_as_text_and_overwrites_only_its_own_when_asked(cli, tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    write_png(source / "=1+1.png", frames("fog")[0])
    write_png(source / "b.png", frames("fog", size=(51, 33))[1])
    (source / "c.jpg").write_bytes(b"nothing")
    assert "1 bad frames" in cli("run", source, "--out", out)
    assert [(row["frame"], "corrupt" in row["error"]) for row in rows(out)] == [("'=1+1", 0), ("b", 0), ("c", 1)]
    assert "--overwrite" in cli("run", source / "b.png", "--out", out, status=1)
    (out / "masks/mine.png").touch()
    cli("run", source / "b.png", "--out", out, "--overwrite")
    assert sorted(path.name for path in (out / "masks").iterdir()) == ["b.png", "mine.png"]
    assert "no frame could be read" in cli("run", source / "c.jpg", "--out", tmp_path / "none", status=1)


def test_bag_then_run_then_state(cli, dataset, tmp_path):
    bag, state = tmp_path / "bag", tmp_path / "state"
    cli("bag", dataset, bag, "--conditions", "fog,clear", "--rate", 4)
    assert "--overwrite" in cli("bag", dataset, bag, status=1)
    assert "more than a bag" in cli("bag", dataset, tmp_path, "--overwrite", status=1)
    cli("run", bag, "--out", tmp_path / "out", "--state-file", state)
    first, second, *_, last = rows(tmp_path / "out")
    assert (int(second["stamp_ns"]) - int(first["stamp_ns"]), last["domain_name"]) == (250_000_000, "clear")
    assert "no domain 7" in cli("state", state, "--rename", "7=x", status=1)
    assert "pea soup" in cli("state", state, "--rename", "0=pea soup")
    cli("run", dataset / "fog/images/3.png", "--out", tmp_path / "again", "--state-file", state)
    assert rows(tmp_path / "again")[0]["domain_name"] == "pea soup"


def test_calibrate_then_eval(cli, dataset, tmp_path):
    shutil.copytree(dataset / "clear", tmp_path / "data/clear")
    shutil.copytree(dataset / "fog", tmp_path / "data/<b>$\\fog$")
    cli("calibrate", dataset / "clear/images", "--out", tmp_path / "profile", "--frames", 8, "--input-size", "256x144")
    arguments = ["eval", tmp_path / "data", "--rounds", 2, "--profile", tmp_path / "profile", "--input-size", "256x144"]
    assert "vegetation" in cli(*arguments, "--json", tmp_path / "a.json")
    stored = json.loads((tmp_path / "a.json").read_text())
    auto = stored["results"]["auto"]
    assert (stored["settings"]["rounds"], len(auto["by_round"]), auto["domains"]) == (2, 2, 2)
    assert auto["change_by_condition"]["<b>$\\fog$"] > 2
    assert auto["purity"] > 0.9
    accuracy, _, domains = plots(stored["results"]).axes
    assert accuracy.lines[1].get_xdata().tolist() == [9.5, 29.5, 43.5]
    assert len(domains.get_yticks()) == auto["domains"]
    page = (tmp_path / "a.html").read_text()
    assert "<b>" not in page
    assert page.count('src="data:image') == page.count("src=") == 5
    assert "--overwrite" in cli(*arguments, "--json", tmp_path / "a.json", status=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--method", "cota"], "did you mean 'cotta'"), (["--model", "gone.pth"], "gone.pth"),
     (["--profile", "gone"], "no profile at"), (["--input-size", "big"], "WIDTHxHEIGHT")],
)  # fmt: skip
def test_ordinary_mistakes_end_in_one_line(cli, dataset, tmp_path, arguments, cause):
    assert cause in cli("run", dataset, "--out", tmp_path / "out", *arguments, status=1)
    assert not (tmp_path / "out").exists()


def test_bench_covers_each_interface(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tta_ros.cli.bench._installed_engines", list)
    cli("bench", "--model", "starter", "--method", "auto", "--sizes", "96x64", "--frames", 4, "--json", tmp_path / "b")
    results = json.loads((tmp_path / "b").read_text())["results"]
    assert [row["interface"] for row in results] == ["plain", "plain", "api", "run", "node"]
    assert results[2]["x_plain_tent"] == results[2]["rate_hz"] / results[1]["rate_hz"]
    assert (results[0]["steps"], results[1]["steps"]) == (0, 4)


def test_demo(cli, tmp_path):
    table = cli("demo", "--out", tmp_path / "demo.mp4", "--frames", 5)
    assert float(next(line for line in table.splitlines() if line.startswith("mean")).split()[3]) > 1
    video = open_recording(tmp_path / "demo.mp4")
    assert (video.length, next(iter(video.frames)).read().shape) == (25, (272, 3 * 480, 3))


def test_the_demo_names_its_drawn_weather(dinov2, tmp_path):
    profile = demo._profile_with_names(Settings(teacher=dinov2), tmp_path / "profile")
    teacher = Segmenter(teacher=dinov2, profile=profile, device="cpu").adapter.voter.teacher
    said = {shot.condition: teacher(shot.rgb, (448, 252)).conditions for shot in simulate(length=1)}
    assert [max(WEATHER, key=chances.get) for chances in said.values()] == list(said)
    assert demo._profile_with_names(Settings(teacher=dinov2, method="tent"), tmp_path / "none") == ""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_file_ends_a_run(cli, tmp_path):
    source, rgb = tmp_path / os.fsdecode(b"caf\xe9"), frames("fog")[0]
    for name in (os.fsdecode(b"\xff"), "line\nbreak", f"{'d' * 200}/{'é' * 125}", "é" * 125):
        write_png(source / f"{name}.png", rgb)
    write_png(source / "0 tall.png", np.resize(rgb, (9000, 1, 3)))
    (source / "dangling.png").symlink_to("gone")
    (source / "loop").symlink_to(source)
    os.mkfifo(source / "pipe.png")
    arguments = ["run", source, "--out", source / "masks", "--input-size", "64x64", "--method", "frozen", "--overwrite"]
    for _ in range(2):
        output = cli(*arguments)
        assert output.count("5 masks") == output.count("2 bad frames") == 1


def test_a_failed_run_and_the_users_own_files_are_safe_from_overwrite(cli, dataset, tmp_path):
    out, frame = tmp_path / "out", dataset / "fog/images/3.png"
    write_png(out / "masks/3.png", np.zeros((2, 2), np.uint8))
    assert "3.png is not as `run` wrote it" in cli("run", frame, "--out", out, "--overwrite", status=1)
    (out / "masks/3.png").rename(out / "masks/label.png")
    cli("run", frame, "--out", out, "--overwrite")
    before = contents(out)
    (tmp_path / "bad.png").write_text("no picture")
    cli("run", tmp_path / "bad.png", "--out", out, "--overwrite", status=1)
    assert contents(out) == before
    Image.open(out / "masks/3.png").point(lambda _: 7).save(out / "masks/3.png")
    cli("run", frame, "--out", out, "--overwrite", status=1)
    cli("run", frame.with_stem("4"), "--out", out, "--overwrite")
    assert sorted(path.stem for path in (out / "masks").iterdir()) == ["3", "4", "label"]


def test_results_from_before_masks_were_signed_are_replaced(cli, dataset, tmp_path):
    write_png(tmp_path / "masks/old.png", np.zeros((2, 2), np.uint8))
    (tmp_path / "frames.csv").write_text("frame,stamp_ns,domain,domain_name,distance,confidence,error\nold,,0,a,0,1,\n")
    (tmp_path / "settings.json").write_text("{}")
    cli("run", dataset / "fog/images/3.png", "--out", tmp_path, "--overwrite")
    assert [path.name for path in (tmp_path / "masks").iterdir()] == ["3.png"]


def test_a_folder_has_one_writer_until_it_dies(cli, dataset, tmp_path):
    hold = "import pathlib, sys, tta_ros.files as f\nwith f.claim(pathlib.Path(sys.argv[1])): input('held\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, tmp_path], **pipes) as other:
        other.stdout.readline()
        for command in ("run", "train"):
            assert "another command" in cli(command, dataset / "fog", "--out", tmp_path, "--overwrite", status=1)
        other.kill()
    cli("run", dataset / "fog/images/3.png", "--out", tmp_path)


def test_a_replay_repeats_and_leaves_the_state_as_it_was(cli, dataset, tmp_path):
    state = tmp_path / "state"

    def masks(name, *flags, status=0):
        arguments = [dataset / "fog", "--state-file", state, "--method", "tent", "--learning-rate", 0.01, *flags]
        cli("run", *arguments, "--out", tmp_path / name, status=status)
        return [path.read_bytes() for path in sorted((tmp_path / name).glob("masks/*"))]

    masks("no state", "--read-only", status=1)
    masks("drive")
    evidence = state.read_bytes()
    assert masks("a", "--read-only") == masks("b", "--read-only") != masks("c", "--no-adapt")
    assert state.read_bytes() == evidence
    assert (
        json.loads((tmp_path / "a/settings.json").read_text())["state_sha256"] == hashlib.sha256(evidence).hexdigest()
    )


def test_eval_names_what_it_does_not_score(cli, dataset, tmp_path):
    shutil.copytree(dataset / "clear", tmp_path / "clear")
    shutil.copytree(dataset / "fog/images", tmp_path / "fog/images")
    write_png(tmp_path / "clear/labels/3.png", np.zeros((160, 96), np.uint8))
    output = cli("eval", tmp_path, "--method", "frozen", "--json", tmp_path / "a.json")
    assert "3.png is 96x160" in output
    assert "fog: 12 of its 12 frames have no label" in output
    assert json.loads((tmp_path / "a.json").read_text())["settings"]["frames"] == 11


@pytest.mark.parametrize("allocate", [lambda: np.empty(2**50), lambda: torch.empty(2**50)], ids=["numpy", "torch"])
def test_running_out_of_memory_ends_in_one_line(cli, dataset, tmp_path, monkeypatch, allocate):
    monkeypatch.setattr(Segmenter, "predict", lambda *_, **__: allocate())
    assert "out of memory" in cli("run", dataset / "fog", "--out", tmp_path, status=1)


@pytest.mark.parametrize(
    ("command", "cause"), [(["bag"], "cannot write the bag"), (["train", "--out"], "disk is full")]
)
def test_a_full_disk_ends_in_one_line(cli, dataset, tmp_path, command, cause):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        output = cli(command[0], dataset / "fog", *command[1:], tmp_path / "out", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert cause in output


def test_ctrl_c_during_the_first_import_ends_in_one_line(tmp_path):
    (tmp_path / "click.py").write_text("raise KeyboardInterrupt")
    done = subprocess.run([sys.executable, "-m", "tta_ros", "--help"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "Aborted!\n")
