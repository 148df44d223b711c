"""The benchmark's rows, the soak's verdict and the GPU check's report. Nothing here depends on a time."""

import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from helpers import SMALL, frames, save_tiny_segformer

from tta_ros import Segmenter
from tta_ros.cli import bench
from tta_ros.config import Settings
from tta_ros.evaluation import timing
from tta_ros.evaluation.plain import plain_version
from tta_ros.inference import predictor

SCRIPTS = Path(__file__).parents[1] / "benchmarks"
soak, gpu_check = (runpy.run_path(str(SCRIPTS / name)) for name in ("soak.py", "gpu_check.py"))


@pytest.mark.parametrize("engine", timing.ENGINES)
def test_other_engines_give_the_frozen_networks_masks(engine):
    if engine not in bench._installed_engines():
        pytest.skip(f"needs {engine}")
    settings, (rgb,) = {"method": "frozen", "input_size": SMALL, "precision": "float32"}, frames("clear", 1)
    mask = plain_version(Settings.of(settings), engine, SMALL).predict(rgb)
    assert np.mean(mask == Segmenter(device="cpu", **settings)(rgb).mask) > 0.99


def test_onnxruntime_is_told_to_send_nothing_before_it_is_imported(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; print(os.environ.get('ORT_DISABLE_TELEMETRY'))")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import tta_ros.inference.onnxruntime as o; o.library()"
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "1"


def test_plain_rows_stay_eager_float32(monkeypatch, tmp_path):
    monkeypatch.setattr(predictor, "OPENVINO_IS_FASTER", True)
    settings = Settings(str(save_tiny_segformer(tmp_path)), "norm", "cpu", "64x64", precision="bfloat16")
    (plain := plain_version(settings, "plain", SMALL))(frames("clear", 1)[0])
    assert (plain.backends["network"], plain.network.precision) == ("eager", torch.float32)


def test_bench_sets_each_of_our_rows_against_its_own_yardsticks(cli, monkeypatch, tmp_path):
    rates, cases = {"plain": 2, "openvino": 10, "onnxruntime": 5, "api": 20}, []

    def measure(case):
        cases.append(case)
        return {"rate_hz": rates[case.interface] ** (1 if case.size == (64, 64) else 0.5)}

    monkeypatch.setattr(timing, "measure", measure)
    monkeypatch.setattr(bench, "_installed_engines", lambda: list(timing.ENGINES))
    flags = "--sizes 64x64,96x64 --device cpu --method auto --stills --cameras 4 --backend torch --teacher-size 70x70"
    cli("bench", "--model", save_tiny_segformer(tmp_path), *flags.split(), "--json", tmp_path / "rows")
    rows = json.loads((tmp_path / "rows").read_text())["results"]
    assert [row["interface"] for row in rows] == ["plain", "plain", "openvino", "onnxruntime", "api"] * 2
    assert [row["x_fastest_engine"] for row in rows if "x_plain_tent" in row] == pytest.approx([2, 2**0.5])
    ours = cases[-1].settings
    assert (cases[-1].cameras, ours.teacher_rate, ours.backend, ours.teacher_size) == (4, 0, "torch", "70x70")
    assert "API alone" in cli("bench", "--cameras", 2, "--interfaces", "node", status=1)


def test_every_cameras_frames_are_served_and_the_row_names_what_ran(tmp_path):
    settings = Settings(str(save_tiny_segformer(tmp_path)), "tent", "cpu", "64x64")
    one, three = (timing._time_calls(timing.Case("api", settings, (64, 64), 2, 0, cameras=count)) for count in (1, 3))
    assert three["steps"] == 3 * one["steps"] > 0
    assert (three["backend"], three["teacher"]) == ("eager", "unused")


def parts(memory=(607,) * 10, p50=(8,) * 10, miou=(65,) * 10):
    figures = enumerate(zip(memory, p50, miou, strict=True), 1)
    return [soak["Part"](10_000 * index, ms, 2 * ms, mb, score, 5) for index, (mb, ms, score) in figures]


@pytest.mark.parametrize(
    ("run", "fault"),
    [
        (parts([962, *[607] * 9]), ""),
        (parts([580, 600, 605, 607, 606.8, 607.3, 607, 607.5, 606.9, 607.4]), ""),
        (parts([607] * 6 + [619] * 4), ""),
        (parts([962, *np.linspace(607, 1058, 9)]), "memory rose from 607 to 1058 MB"),
        (parts([962, *[607] * 8, 1058]), "memory rose from 607 to 1058 MB"),
        (parts([962, *range(607, 616)]), "grows steadily, by 100 bytes a frame"),
        (parts(p50=[14, *[8] * 8, 12]), "round trip rose"),
        (parts(miou=[*[65] * 9, 64]), "mIoU fell"),
    ],
)
def test_the_soaks_verdict(run, fault):
    verdict = "; ".join(soak["verdict"](run))
    assert fault in verdict if fault else not verdict


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_gpu_check_says_so_where_there_is_no_gpu(tmp_path):
    result = CliRunner().invoke(gpu_check["main"], ["--out", str(tmp_path / "report")])
    assert (result.exit_code, "finds no CUDA GPU" in result.output, list(tmp_path.iterdir())) == (1, True, [])


def test_the_gpu_check_keeps_each_outcome_through_a_crash(tmp_path):
    (tests := tmp_path / "test_some.py").write_text(
        "import os\n"
        "def test_a(record_property): record_property('backends', {'network': 'eager'})\n"
        "def test_b(): raise RuntimeError('no such kernel')\n"
        "def test_c(): os._exit(9)\n"
        "def test_d(): pass\n"
    )
    report = gpu_check["run_tests"]([tests], time.monotonic() + 300, tmp_path, False)
    assert [each["outcome"] for each in report["results"]] == ["passed", "failed", "unfinished", "not run"]
    assert report["results"][0]["backends"] == {"network": "eager"}
    assert "no such kernel" in report["results"][1]["details"]
    assert "the tests ended: status 9" in gpu_check["problems"]({"tests": report, "benchmarks": []})


def test_the_gpu_check_reports_when_time_runs_out(tmp_path):
    result = CliRunner().invoke(gpu_check["main"], ["--rehearse", "--seconds", "1", "--out", str(tmp_path / "report")])
    report = json.loads((tmp_path / "report").read_text())
    assert (result.exit_code, report["rehearsal"], report["tests"]["ended"]) == (1, True, "out of time")
    assert "nothing was timed" in report["problems"]
    assert torch.__version__.startswith(report["versions"]["torch"])
