"""The measures of whole jobs, the timeline and the soak, all in small."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from command import Result, output_of, run, run_program

SOURCE_DIR = Path(__file__).resolve().parents[2]
BUILT = ["--no-build", "--build-dir", os.environ["COMPARE_BUILD_DIR"]]


def tool(name: str, arguments: str) -> Result:
    return run_program([sys.executable, "-B", str(SOURCE_DIR / name), *BUILT, *arguments.split()])


def readings_of(arguments: str) -> Any:
    result = tool("bench/compare", f"-n 2 --rounds 1 --json --measure {arguments}")
    return json.loads(output_of(result))["readings"]


class JobsTest(unittest.TestCase):
    def test_each_measure_gives_its_readings(self) -> None:
        for arguments, units in {
            "kill --peers none": ["ms"],
            "start": ["ms"],
            "mismatch": ["ms", "ms"],
            "in_flight": ["ms", "ms", "times"],
            "memory --sizes 8M": ["MiB", "MiB"],
            "groups --groups 3 --transport shm": ["KiB", "count", "us", "us", "times"],
            "serving --sizes 64K --peers none": ["thousands a second"] * 2 + ["%"],
            "column --sizes 8K --peers none": ["us"],
            "growth -n 2,3": ["us", "ms", "MiB", "MiB", "MiB", "MiB"] * 2 + ["times"] * 4,
        }.items():
            with self.subTest(arguments):
                ours = [r for r in readings_of(arguments) if r["contender"].startswith("uvcoll")]
                self.assertEqual([reading["unit"] for reading in ours], units)

    def test_connect_is_set_against_the_faster_mpi(self) -> None:
        readings = readings_of("connect")
        ours = [r for r in readings if r["contender"] == "uvcoll"]
        self.assertEqual([reading["unit"] for reading in ours[:4]], ["ms"] * 4)
        inits = [r["median"] for r in readings if r["quantity"] == "MPI_Init"]
        self.assertEqual([reading["unit"] for reading in ours[4:]], ["times"] * 4 if inits else [])
        if inits:
            self.assertAlmostEqual(ours[4]["median"], ours[0]["median"] / min(inits))

    def test_reconnecting_leaves_nothing_behind(self) -> None:
        medians = {reading["quantity"]: reading["median"] for reading in readings_of("reconnect")}
        self.assertEqual(medians["all flat"], 1, medians)

    def require_namespaces(self) -> None:
        probe = "unshare --net --map-root-user sh -c 'PATH=$PATH:/usr/sbin tc qdisc show'"
        if subprocess.run(probe, shell=True, capture_output=True).returncode != 0:
            self.skipTest("needs network namespaces and iproute2")

    def test_hosts_are_at_least_their_delay_apart(self) -> None:
        self.require_namespaces()
        flags = "--hosts 2 -n 4 --delay 1ms --sizes 8 --rounds 1 --budget 1 --json"
        report = json.loads(output_of(tool("bench/compare", f"{flags} --peers openmpi")))
        self.assertGreaterEqual(report["network"]["measured_delay_us"], 1000)
        self.assertGreaterEqual(min(figure["best"] for figure in report["figures"]), 1000)

    def test_the_share_of_a_link_follows_from_the_bandwidth(self) -> None:
        self.require_namespaces()
        bandwidth, share = readings_of("links --sizes 1M --link-rate 500")
        self.assertAlmostEqual(share["median"], 100 * bandwidth["median"] / 500)

    def test_the_soak_reports_both_parts(self) -> None:
        output = output_of(tool("scripts/soak", "--calls 2000 --jobs 3 --seed 1"))
        self.assertEqual((output.count("2,000 calls right"), output.count("3 jobs each")), (3, 3))

    def test_the_timeline_shows_each_mode_and_refuses_other_json(self) -> None:
        plot = [str(SOURCE_DIR / "bench" / "plot"), "timeline"]
        if "python3-matplotlib" in run_program([*plot, "--help"]).stderr:
            self.skipTest("matplotlib is not installed")
        with tempfile.TemporaryDirectory() as directory:
            data, image = Path(directory, "data.json"), Path(directory, "image.svg")
            output_of(run_program([*plot, *BUILT, "-o", str(image)]))
            for caption in ("concurrent: ", "even_odd: ", "send_first: deadlock", "waits for"):
                self.assertIn(f"<!-- {caption}", image.read_text())
            data.write_text(output_of(run("bench barrier -n 2 --iters 1 --json")))
            refused = run_program([*plot, str(data), "-o", str(image)])
        self.assertEqual(refused.returncode, 1)
        self.assertIn("is not a file that UVCOLL_TRACE wrote", refused.stderr)
