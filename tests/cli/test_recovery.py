"""bench/recovery, in small."""

import json
import os
import sys
import unittest
from pathlib import Path

from command import output_of, run_program

SCRIPT = Path(__file__).resolve().parents[2] / "bench" / "recovery"


class RecoveryTest(unittest.TestCase):
    def test_each_of_our_ways_recovers_and_a_missing_peer_is_skipped(self) -> None:
        result = run_program([
            sys.executable, "-B", str(SCRIPT), "--no-build", "--build-dir",
            os.environ["COMPARE_BUILD_DIR"],
            *"-n 3 --rounds 2 --json --peers torchrun --python /no/python".split(),
        ])
        readings = json.loads(output_of(result))["readings"]
        self.assertIn("skipped torchrun", result.stderr)
        self.assertEqual([reading["victims"] for reading in readings], [[0, 1]] * 5)
        self.assertGreater(min(reading["least"] for reading in readings), 0)
