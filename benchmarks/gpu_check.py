"""Run the GPU tests and the benchmark, offline, and write one JSON file to send to the maintainers."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

import click

from tta_ros import __version__
from tta_ros.cli import options
from tta_ros.files import write_json

HERE = Path(__file__).resolve().parent
TESTS = ("test/inference/test_gpu.py",)
TESTS_SHARE = 0.5  # of the time, at most
LIBRARIES = ("torch", "torchvision", "transformers", "triton", "numpy")
# The most telling first, since time may run out.
BENCHMARKS = (
    "--model segformer-b0 --method auto,frozen,tent --sizes 960x540",
    "--model segformer-b5 --method auto --sizes 1920x1080",
    "--model deeplabv3plus-r50 --method auto --sizes 1920x1080",
    "--model segformer-b0 --method auto --sizes 960x540 --cameras 4",
)
REHEARSED_BENCHMARKS = ("--model starter --method auto --sizes 96x64 --input-size 96x64 --frames 4",)
RESULTS, REHEARSAL = "GPU_CHECK_RESULTS", "GPU_CHECK_REHEARSAL"  # in the tests' environment


def pytest_collection_finish(session):
    """This file is pytest's plugin too. It writes as it goes, so that a crash or a hang loses nothing."""
    for item in session.items:
        _note(item.nodeid, outcome="not run")


def pytest_runtest_logstart(nodeid):
    _note(nodeid, outcome="unfinished")


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        facts = {"seconds": round(report.duration, 1), **dict(report.user_properties)}
        _note(report.nodeid, outcome=report.outcome, **facts, details=report.longreprtext, log=report.caplog)


def _note(test, **facts):
    with Path(os.environ[RESULTS]).open("a") as file:
        print(json.dumps({"test": test, **facts}), file=file)


def run(arguments, deadline, **environment):
    """Python, with these arguments. Says how it ended."""
    if time.monotonic() >= deadline:
        return {"ended": "out of time", "output": ""}
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": paths} | environment
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=HERE.parent, env=environment, stdout=output, stderr=output, start_new_session=True
        )
        try:
            status = process.wait(deadline - time.monotonic())
            ended = f"status {status}" if status else "well"
        except subprocess.TimeoutExpired:
            ended = "out of time"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with the processes that it started
        output.seek(0)
        return {"ended": ended, "output": output.read().decode(errors="replace")[-4000:]}


def run_tests(tests, deadline, scratch, rehearse):
    (results := scratch / "tests").touch()
    arguments = ["-m", "pytest", "-p", "gpu_check", "-q", "--tb=short", *tests]
    ending = run(arguments, deadline, **{RESULTS: str(results), REHEARSAL: "1" * rehearse})
    latest = {note["test"]: note for note in map(json.loads, results.read_text().split("\n")[:-1])}
    return ending | {"results": list(latest.values())}


def run_benchmark(flags, deadline, scratch, rehearse):
    (results := scratch / "rows").unlink(missing_ok=True)
    arguments = [*flags.split(), "--interfaces", "api", "--device", "cpu" if rehearse else "cuda"]
    ending = run(["-m", "tta_ros", "bench", *arguments, "--json", results], deadline, TMPDIR=str(scratch))
    rows = json.loads(results.read_text())["results"] if results.exists() else []
    return {"flags": " ".join(arguments), **ending, "rows": rows}


def describe_machine(rehearse):
    import torch

    if not (rehearse or torch.cuda.is_available()):
        raise click.ClickException(f"PyTorch {torch.__version__} finds no CUDA GPU here, so nothing was checked")
    gpus = [
        {"name": gpu.name, "capability": f"{gpu.major}.{gpu.minor}", "memory_mb": gpu.total_memory // 10**6}
        for gpu in map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    ]
    versions = {"tta_ros": __version__, "python": platform.python_version(), "cuda": torch.version.cuda}
    versions |= {each.name: each.version for each in distributions() if each.name in LIBRARIES}
    if gpus:
        versions["cudnn"] = torch.backends.cudnn.version()
    if shutil.which("nvidia-smi"):
        versions["driver"] = subprocess.getoutput("nvidia-smi --query-gpu=driver_version --format=csv,noheader")
    return {"hardware": {"gpus": gpus, "system": platform.platform(), "cores": os.cpu_count()}, "versions": versions}


def problems(report):
    """A benchmark that ran out of time is none: a small GPU gets through fewer."""
    tests, benchmarks = report["tests"], report["benchmarks"]
    found = [
        f"{each['test']}: {each['outcome']}"
        for each in tests["results"]
        if each["outcome"] not in ("passed", "skipped")
    ]
    if tests["ended"] != "well":
        found.append(f"the tests ended: {tests['ended']}")
    if not any(each["outcome"] == "passed" for each in tests["results"]):
        found.append("no test passed")
    found += [f"bench {each['flags']}: {each['ended']}" for each in benchmarks if each["ended"].startswith("status")]
    return found if any(each["rows"] for each in benchmarks) else [*found, "nothing was timed"]


@click.command(help=__doc__)
@click.option("--out", type=options.FILE, default="gpu-check.json", show_default=True, help="It is replaced.")
@click.option("--seconds", type=click.IntRange(1), default=460, show_default=True, help="Then it stops, and reports.")
@click.option(
    "--rehearse", is_flag=True, help="On the CPU, with a stand-in for CUDA graphs. It proves nothing of a GPU."
)
def main(out, seconds, rehearse):
    started = time.monotonic()
    report = {"rehearsal": rehearse, "problems": ["it was interrupted"], **describe_machine(rehearse)}
    write_json(out, report)
    with tempfile.TemporaryDirectory() as scratch:
        click.echo("Testing...")
        report["tests"] = run_tests(TESTS, started + TESTS_SHARE * seconds, Path(scratch), rehearse)
        report["backends"] = {
            each["test"]: each["backends"] for each in report["tests"]["results"] if "backends" in each
        }
        report["benchmarks"] = []
        for flags in REHEARSED_BENCHMARKS if rehearse else BENCHMARKS:
            write_json(out, report)
            click.echo(f"Timing {flags}")
            report["benchmarks"].append(run_benchmark(flags, started + seconds, Path(scratch), rehearse))
    write_json(out, report | {"problems": (found := problems(report)), "seconds": round(time.monotonic() - started)})
    click.echo("\n".join([*(found or ["No problem was found."]), f"The report is {out}."]))
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
