"""`uvcoll bench` as a rank of a launcher's job."""

import json
import os
import unittest

from command import Result, output_of, run_program

UVCOLL = os.environ["CLI_UNDER_TEST"]


def launch(ranks: int, arguments: str) -> Result:
    return run_program([UVCOLL, "run", "-n", str(ranks), UVCOLL, "bench", *arguments.split()])


class LaunchedTest(unittest.TestCase):
    def test_the_ranks_make_one_report(self) -> None:
        for ranks in (1, 3):
            report = json.loads(output_of(launch(ranks, "-b 1K -e 4K --iters 2 --json")))
            self.assertEqual((report["ranks"], report["wrong"], len(report["rows"])), (ranks, 0, 3))

    def test_ranks_are_pinned_only_on_request(self) -> None:
        for flag, pinned in (("", False), ("--bind", True)):
            report = json.loads(output_of(launch(2, f"barrier --iters 2 --json {flag}")))
            self.assertEqual(report["bind"], pinned)

    def test_starting_ranks_from_several_ranks_is_refused(self) -> None:
        result = launch(2, "-n 2")
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn("leave out -n", result.stderr)

    def test_a_root_is_checked_against_the_launchers_ranks(self) -> None:
        result = launch(2, "broadcast -r 2")
        self.assertEqual(result.returncode, 2)
        self.assertIn("no rank 2 among 2", result.stderr)
