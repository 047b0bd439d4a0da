"""bench/compare, on the programs that are built already. It needs no peer to be installed."""

import os
import sys
from typing import Any

from support import GUARD, NUMBER, Case, Result, document, output, run

CASE = {"collective": str, "ranks": 2, "size": int, "bytes": int, "contender": str,
        "library": str, "call": str}


def compare(words: str) -> Result:
    return run([sys.executable, "-B", os.environ["COMPAT_COMPARE"], "--no-build", "--build-dir",
                os.environ["COMPAT_BUILD_DIR"], *words.split()])


class Compare(Case):
    def report(self, words: str, measure: str) -> Any:
        report = document(compare(f"{words} --budget 1 --timeout {GUARD} --json"))
        self.assert_has(report, command="compare", measure=measure, processor=str, cores=int,
                        skipped=list, failures=[])
        return report

    def test_figures(self) -> None:
        report = self.report("-n 2 --sizes 8..32 --collectives all_gather --algorithm ring "
                             "--transport pipe,shm --trace --peers none --rounds 2", "latency")
        self.assert_has(report, unit="us", ratios=[])
        self.assertEqual(len({figure["contender"] for figure in report["figures"]}), 4)
        self.assertEqual({figure["size"] for figure in report["figures"]}, {8, 32})
        for figure in report["figures"]:
            best, worst = sorted(figure["rounds"])
            self.assert_has(figure, **CASE | {"collective": "all_gather", "library": "uvcoll"},
                            best=best, median=NUMBER, worst=worst)

    def test_ratios(self) -> None:
        report = self.report("--ranks 2 --sizes 8 --peers gloo --calls blocking --rounds 1",
                             "latency")
        self.assertNotEqual(bool(report["ratios"]), report["skipped"] == ["gloo"])
        for ratio in report["ratios"]:
            self.assert_has(ratio, **CASE, peer=str, peer_call=str, of_median_rounds=NUMBER)
            best = {(f["contender"], f["call"]): f["best"] for f in report["figures"]}
            self.assert_close(ratio["of_best_rounds"], best[ratio["peer"], ratio["peer_call"]]
                              / best[ratio["contender"], ratio["call"]])

    def test_readings(self) -> None:
        report = self.report("--measure start -n 2 --peers none --rounds 2", "start")
        reading = report["readings"][0]
        least, most = sorted(reading["rounds"])
        self.assert_has(reading, ranks=2, size=0, contender="uvcoll", quantity=str, unit=str,
                        median=NUMBER, least=least, most=most)

    def test_what_is_too_slow_to_run_is_still_accepted(self) -> None:
        # The parser checks each value as it comes, and so before it reaches --help.
        measures = "latency overlap idle kill mismatch in_flight memory links".split()
        words = " ".join(f"--measure {measure}" for measure in measures)
        text = output(compare(f"{words} --peers openmpi,mpich,all --calls nonblocking --calls all "
                              "--collectives all --algorithm all --link-rate 100 --help"))
        self.assertIn("--link-rate", text)
        self.assertIn("--build-only", text)
