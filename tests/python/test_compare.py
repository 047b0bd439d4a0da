"""bench/compare's measures of the Python package, with tiny counts. No speed is asserted."""

import importlib.util
import json
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

import pytest

COMPARE = Path(__file__).resolve().parents[2] / "bench" / "compare"

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


def compare(flags: str, python: str | Path = sys.executable) -> subprocess.CompletedProcess[str]:
    tiny = "--rounds 1 --budget 1 --variants plain --timeout 120 --json"
    command = [sys.executable, "-B", str(COMPARE), "--python", str(python)]
    command += [*tiny.split(), *flags.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def report_of(flags: str) -> Any:
    done = compare(flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def columns(records: list[dict[str, Any]], *names: str) -> set[tuple[Any, ...]]:
    return {tuple(record[name] for name in names) for record in records}


def test_numpy_times_each_of_our_calls_against_mpi4py() -> None:
    report = report_of("--measure numpy --sizes 8,1004 --peers mpich")
    calls = [("uvcoll", "all_reduce(x, out=y)"), ("uvcoll", "all_reduce(x)"),
             ("uvcoll shared", "all_reduce(x, out=y)")]
    ours = {(*call, size) for call in calls for size in (8, 1004)}
    assert ours <= columns(report["figures"], "contender", "call", "size")
    if not report["skipped"]:
        assert columns(report["ratios"], "contender", "call", "size") == ours


@needs_torch
def test_torch_times_shared_tensors() -> None:
    # Each further contender would import PyTorch again; the next test has Gloo.
    flags = "--measure torch --sizes 8,1K --threads default --memory shared --peers none"
    assert columns(report_of(flags)["figures"], "contender", "size", "threads") == {
        ("uvcoll shared", size, "default") for size in (8, 1024)}


@needs_torch
def test_training_has_the_same_losses_as_gloo() -> None:
    report = report_of("--measure training --threads one --memory ordinary --peers gloo")
    assert columns(report["ratios"], "collective", "peer") == {("ddp", "Gloo"), ("fsdp2", "Gloo")}
    assert report["loss_difference"] < 1e-4


def test_a_missing_interpreter_or_package_says_what_to_run(tmp_path: Path) -> None:
    python = tmp_path / "bin" / "python"
    absent = compare("--measure torch", python)
    venv.create(tmp_path, symlinks=True)
    for done, cause in ((absent, "no interpreter"), (compare("--measure torch", python), "lacks")):
        assert done.returncode == 1
        assert cause in done.stderr and "run scripts/test-python" in done.stderr


@pytest.mark.parametrize("measure, flag", [
    ("numpy", "--threads one"), ("torch", "--wrappers ddp"), ("training", "--sizes 8")])
def test_a_flag_of_another_measure_is_refused(measure: str, flag: str) -> None:
    done = compare(f"--measure {measure} {flag}")
    assert done.returncode == 2
    assert f"--measure {measure} takes no {flag.split()[0]}" in done.stderr
