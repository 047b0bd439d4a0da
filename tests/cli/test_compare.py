"""bench/compare and bench/plot, with whichever peers are installed."""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path

from command import Result, output_of, run, run_program

BENCH = Path(__file__).resolve().parents[2] / "bench"
BUILD_DIR = os.environ["COMPARE_BUILD_DIR"]


def compare(arguments: str, build_dir: str = BUILD_DIR) -> Result:
    command = [sys.executable, "-B", str(BENCH / "compare"), "--no-build", "--build-dir", build_dir]
    return run_program([*command, "--ranks", "2", "--budget", "1", *arguments.split()])


class CompareTest(unittest.TestCase):
    def test_every_collective_runs_and_ratios_are_against_the_fastest_peer(self) -> None:
        flags = "--collectives all --sizes 1K --rounds 2 --variants plain --json"
        report = json.loads(output_of(compare(flags)))
        ours = [figure for figure in report["figures"] if figure["library"] == "uvcoll"]
        peers = [figure for figure in report["figures"] if figure["library"] != "uvcoll"]
        self.assertEqual(len({figure["collective"] for figure in ours}), 15)
        self.assertEqual({len(figure["rounds"]) for figure in report["figures"]}, {2})

        expected = {}
        for figure in ours:
            times = [min(p["rounds"]) for p in peers if p["collective"] == figure["collective"]]
            if times:
                expected[figure["collective"], figure["call"]] = min(times) / min(figure["rounds"])
        ratios = {(r["collective"], r["call"]): r["of_best_rounds"] for r in report["ratios"]}
        self.assertEqual(ratios, expected)

    def test_a_peer_that_is_not_installed_is_skipped(self) -> None:
        with tempfile.TemporaryDirectory(suffix=" $odd name") as directory:
            ours = Path("bench", "contender_uvcoll")
            (directory / ours).parent.mkdir()
            (directory / ours).symlink_to(BUILD_DIR / ours)
            result = compare("--sizes 8 --rounds 1", directory)
        self.assertIn("uvcoll: all_reduce_into", output_of(result))
        self.assertIn("skipping gloo", result.stderr)
        self.assertIn("skipping intelmpi, which is not installed; see scripts/", result.stderr)

    def test_bare_loops_are_right_and_count_only_against_the_same_buffers(self) -> None:
        flags = "-n 2,3 --sizes 4,1004,300004 --memory all --bare --peers none --rounds 1 --json"
        report = json.loads(output_of(compare(flags)))
        self.assertEqual(report["ratios"], [])
        self.assertGreaterEqual(len(report["bare_ratios"]), 6)
        for ratio in report["bare_ratios"]:
            rivals = [figure for figure in report["figures"]
                      if all(figure[key] == ratio[key] for key in ("ranks", "size"))
                      and figure["memory"] in ("ordinary", ratio["memory"])]
            (ours,) = (f["best"] for f in rivals if f["contender"] == ratio["contender"])
            bare = min(figure["best"] for figure in rivals if figure["library"] == "bare")
            self.assertEqual(ratio["of_best_rounds"], bare / ours)

    def test_a_late_rank_gives_a_figure_for_each_wait_and_lateness(self) -> None:
        for measure, unit in (("late", "us"), ("shared_core", "percent")):
            flags = f"--measure {measure} --late 20us,0.1ms --wait spin,sleep --bare --peers none"
            report = json.loads(output_of(compare(f"{flags} --rounds 1 --json")))
            self.assertEqual(report["unit"], unit)
            self.assertEqual(
                [(figure["contender"], figure["late_us"]) for figure in report["figures"]],
                [(name, us) for name in ("uvcoll spin", "uvcoll sleep", "bare")
                 for us in (20, 100)])

    def test_collectives_are_spelled_as_for_the_command(self) -> None:
        flags = "--sizes 1K --rounds 1 --peers none --algorithm auto --transport auto --json"
        report = json.loads(output_of(compare(f"--collectives allgather,all_gather {flags}")))
        (figure,) = report["figures"]
        found = (figure["collective"], figure["contender"], figure["bus_factor"])
        self.assertEqual(found, ("all_gather", "uvcoll", 0.5))
        result = compare("--collectives all_gatherer")
        self.assertEqual(result.returncode, 2)
        self.assertIn("all_gatherer", result.stderr)

    def test_overlap_and_idle_give_percentages(self) -> None:
        for measure in ("overlap", "idle"):
            flags = f"--measure {measure} --sizes 1K --rounds 1 --peers none --json"
            report = json.loads(output_of(compare(flags)))
            self.assertEqual((report["unit"], len(report["figures"])), ("percent", 1))

    def test_plot_finds_the_bus_factors_that_an_older_comparison_lacks(self) -> None:
        if "python3-matplotlib" in run_program([str(BENCH / "plot"), "--help"]).stderr:
            self.skipTest("matplotlib is not installed")
        flags = "--collectives all_gather --sizes 1K,4K --rounds 1 --peers none --json"
        report = json.loads(output_of(compare(flags)))
        images = []
        with tempfile.TemporaryDirectory() as directory:
            data, image = Path(directory, "data.json"), Path(directory, "image.png")
            for _ in range(2):
                data.write_text(json.dumps(report))
                output_of(run_program([str(BENCH / "plot"), "peers", str(data), "-o", str(image),
                                       "--no-build", "--build-dir", BUILD_DIR]))
                images.append(image.read_bytes())
                for figure in report["figures"]:
                    figure.pop("bus_factor", None)
        self.assertEqual(*images)

    def test_a_bad_flag_is_named(self) -> None:
        for flags, named in (("--sizes 1M..8", "1M..8"), ("--measure late --late 2", "'2'"),
                             ("--hosts 3", "multiples of --hosts")):
            result = compare(flags)
            self.assertEqual(result.returncode, 2)
            self.assertIn(named, result.stderr.splitlines()[-1])

    def test_plot_draws_each_commands_json_and_refuses_the_wrong_kind(self) -> None:
        if "python3-matplotlib" in run_program([str(BENCH / "plot"), "--help"]).stderr:
            self.skipTest("matplotlib is not installed")
        peers = compare("--sizes 8..1K --rounds 1 --peers none --json")
        pictures = {
            "peers": (peers, "bus bandwidth", json.loads(peers.stdout)["processor"]),
            "algorithms": (run("bench -n 2 -e 64 --algorithm ring --iters 2 --json"), "ring"),
            "modes": (run("deadlock -n 2 --pipe-bytes 4K --json"), "send_first deadlocks"),
        }
        with tempfile.TemporaryDirectory() as directory:
            data, image = Path(directory, "data.json"), Path(directory, "image.svg")
            for picture, (result, *captions) in pictures.items():
                data.write_text(output_of(result))
                output_of(run_program([str(BENCH / "plot"), picture, str(data), "-o", str(image)]))
                for caption in captions:
                    self.assertIn(f"<!-- {caption}", image.read_text())
            refused = run_program([str(BENCH / "plot"), "peers", str(data), "-o", str(image)])
        self.assertEqual(refused.returncode, 1)
        self.assertIn("is not the --json output of compare or bench", refused.stderr)
