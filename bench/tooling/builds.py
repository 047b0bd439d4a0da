"""Builds the programs that the scripts run, and finds them."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .processes import BenchError, finish, started

SOURCE_DIR = Path(__file__).resolve().parents[2]


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")


def add_build_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--build-dir", type=Path, default=SOURCE_DIR / "build-bench",
                        metavar="DIR", help="where to build (build-bench)")
    parser.add_argument("--no-build", action="store_true", help="use what is built already")


def _cmake(source: Path, directory: Path, settings: list[str], targets: list[str]) -> None:
    print(f"building in {directory}", file=sys.stderr)
    configure = ["cmake", "-S", str(source), "-B", str(directory), *settings]
    make = ["cmake", "--build", str(directory), "--parallel", str(core_count()), "--target"]
    for command in (configure, make + targets):
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
        if done.returncode != 0:
            raise BenchError(f"the build failed:\n{done.stdout}")


def _existing(program: Path) -> str:
    if not program.exists():
        raise BenchError(f"{program} is not built")
    return str(program)


@dataclass(frozen=True)
class Build:
    # A build of uvcoll itself, and the one that holds bench/'s programs for it.
    library_dir: Path
    programs_dir: Path

    def uvcoll(self) -> str:
        return _existing(self.library_dir / "uvcoll")

    def program(self, name: str) -> str:
        return _existing(self.programs_dir / "bench" / name)

    def launch(self, ranks: int, name: str = "job_uvcoll") -> list[str]:
        return [self.uvcoll(), "run", "-n", str(ranks), "--", self.program(name)]

    def describe(self, collective: str, ranks: int = 1) -> Any:
        """The report of one tiny `uvcoll bench`, which knows the collectives and their factors."""
        flags = f"-n {ranks} -b 64K -e 64K -w 0 --iters 1 --json --".split()
        with started([self.uvcoll(), "bench", *flags, collective], {}) as job:
            return json.loads(finish(job, "uvcoll bench", timeout_s=600)[0])


def build(arguments: argparse.Namespace) -> Build:
    directory = arguments.build_dir.resolve()
    if not arguments.no_build:
        settings = ["-DCMAKE_BUILD_TYPE=Release", "-DUVCOLL_BUILD_BENCHMARKS=ON"]
        _cmake(SOURCE_DIR, directory, settings, ["uvcoll_contenders", "uvcoll_cli"])
    return Build(directory, directory)


def build_baseline(current: Build, other: Path) -> Build:
    """This tree's programs on the library in `other`, which is only read."""
    baseline = Build(other.resolve(), current.programs_dir / "baseline")
    if not any(baseline.library_dir.glob("src/libuvcoll.*")):
        raise BenchError(f"--baseline: {other} is not a build directory that has src/libuvcoll.*")
    settings = [f"-DCURRENT={current.library_dir}", f"-DBASELINE={baseline.library_dir}"]
    _cmake(SOURCE_DIR / "bench" / "baseline", baseline.programs_dir, settings, ["all"])
    return baseline
