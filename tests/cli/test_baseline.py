"""bench/compare --baseline, with this build in the place of another."""

import json
import os
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from command import Result, output_of, run_program

COMPARE = Path(__file__).resolve().parents[2] / "bench" / "compare"
BUILD_DIR = Path(os.environ["COMPARE_BUILD_DIR"])


def compare(baseline: Path, arguments: str = "") -> Result:
    command = [sys.executable, "-B", str(COMPARE), "--no-build", "--build-dir", str(BUILD_DIR)]
    command += ["--baseline", str(baseline), "-n", "2", "--rounds", "2", "--budget", "1"]
    return run_program([*command, *arguments.split()], seconds=600)


class BaselineTest(unittest.TestCase):
    def test_each_setting_is_set_against_its_own_baseline_which_is_no_peer(self) -> None:
        flags = "--sizes 8 --transport pipe,shm --peers none"
        report = json.loads(output_of(compare(BUILD_DIR, f"{flags} --json")))
        best = {figure["contender"]: figure["best"] for figure in report["figures"]}
        self.assertEqual(
            {ratio["contender"]: ratio["of_best_rounds"] for ratio in report["baseline_ratios"]},
            {name: best[f"{name} baseline"] / best[name] for name in ("uvcoll pipe", "uvcoll shm")})
        self.assertEqual(report["ratios"], [])
        self.assertIn("Times as fast as the baseline", output_of(compare(BUILD_DIR, flags)))

    def test_whole_jobs_run_on_both(self) -> None:
        report = json.loads(output_of(compare(BUILD_DIR, "--measure start --peers none --json")))
        self.assertEqual([reading["contender"] for reading in report["readings"]],
                         ["uvcoll", "uvcoll baseline"])

    def test_the_library_comes_from_the_other_build(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            other = Path(directory)
            result = compare(other)
            self.assertEqual(result.returncode, 1)
            self.assertIn(f"--baseline: {other} is not a build directory", result.stderr)

            shutil.copy(BUILD_DIR / "CMakeCache.txt", other)
            (other / "src").mkdir()
            (other / "src" / "libuvcoll.a").write_text("!<arch>\n")
            result = compare(other)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "undefined .*uvcoll::")
