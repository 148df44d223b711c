import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import frames
from PIL import Image

from tta_ros import Segmenter
from tta_ros.cli.main import main
from tta_ros.frames.folders import write_png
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
    assert [(row["frame"], row["domain_name"]) for row in rows(tmp_path)] == [(str(i), "hazy") for i in range(12)]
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
    assert auto["change_by_condition"]["<b>$\\fog$"] > 5
    assert auto["purity"] > 0.9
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


def test_bench_covers_each_interface(cli, tmp_path):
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
