"""The file that UVCOLL_TRACE asks for."""

import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from command import output_of, run

UVCOLL = os.environ["CLI_UNDER_TEST"]
HANG_SECONDS = 120
ROUNDING_US = 0.002
PARENT_OF = {"call": None, "step": "call", "wait": "step", "work": "step"}

Event = dict[str, Any]


class TraceTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory(suffix=" odd name")
        self.addCleanup(directory.cleanup)
        self.path = Path(directory.name, "trace.json")

    def check_track(self, events: list[Event]) -> list[str]:
        """Returns what is still open at the end."""
        stack: list[str] = []
        clock = 0.0
        for event in events:
            self.assertGreaterEqual(event["ts"] + ROUNDING_US, clock, event)
            clock = event["ts"] + event.get("dur", 0)
            if event["ph"] == "E":
                self.assertTrue(stack, event)
                stack.pop()
                continue
            self.assertEqual(stack[-1] if stack else None, PARENT_OF[event["cat"]], event)
            if event["ph"] == "B":
                stack.append(event["cat"])
        return stack

    def check_trace(self, ranks: int, complete: bool = True) -> list[Event]:
        events: list[Event] = json.loads(self.path.read_text())["traceEvents"]
        names = [(e["pid"], e["args"]["name"]) for e in events if e.get("name") == "process_name"]
        # Perfetto keeps process 0 for the kernel.
        processes = range(1, ranks + 1)
        self.assertEqual(sorted(names), [(pid, f"rank {pid % ranks}") for pid in processes])
        self.assertEqual({event["pid"] for event in events}, set(processes))
        tracks = defaultdict(list)
        for event in events:
            if event["ph"] in ("B", "E", "X"):
                tracks[event["pid"], event["tid"]].append(event)
        unfinished = [span for track in tracks.values() for span in self.check_track(track)]
        if complete:
            self.assertEqual({pid for pid, _ in tracks}, set(processes))
            self.assertEqual(unfinished, [])
        return events

    def test_calls_hold_steps_which_hold_work_and_waits(self) -> None:
        # One path for all, so each job must also replace the trace of the one before.
        for transport in ("pipe", "shm", "tcp"):
            with self.subTest(transport):
                arguments = f"bench -n 3 -b 4M -e 4M -w 1 --iters 2 --transport {transport}"
                output_of(run(arguments, UVCOLL_TRACE=str(self.path)))
                events = self.check_trace(3)
                self.assertEqual({e["cat"] for e in events if "cat" in e}, set(PARENT_OF))
                calls = Counter(e["pid"] for e in events if e.get("cat") == "call")
                self.assertEqual(len(set(calls.values())), 1)

    def test_a_job_that_fails_leaves_its_cause(self) -> None:
        result = run("bench -n 3 -b 4M -e 4M --mode send_first --algorithm ring --transport pipe",
                     UVCOLL_TRACE=str(self.path), UVCOLL_PIPE_BYTES="64K")
        self.assertEqual(result.returncode, 1)
        events = self.check_trace(3)
        failed = [e for e in events if "deadlock" in e.get("args", {}).get("error", "")]
        self.assertEqual({event["pid"] for event in failed}, {1, 2, 3})

    def test_a_killed_rank_leaves_a_valid_file(self) -> None:
        announce = 'echo $$; exec "$0" bench -e 8 -w 1000000000'
        with subprocess.Popen(
            [UVCOLL, "run", "-n", "3", "sh", "-c", announce, UVCOLL],
            env=os.environ | {"UVCOLL_TRACE": str(self.path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as job:
            try:
                assert job.stdout
                victim = int(job.stdout.readline())
                give_up = time.monotonic() + HANG_SECONDS
                while not self.path.exists() or self.path.stat().st_size < 3_000_000:
                    self.assertLess(time.monotonic(), give_up, "the trace does not grow")
                    time.sleep(0.01)
                os.kill(victim, signal.SIGKILL)
                job.communicate(timeout=HANG_SECONDS)
            finally:
                job.kill()
        self.assertEqual(job.returncode, 128 + signal.SIGKILL)
        self.assertIn("all_reduce", {e.get("name") for e in self.check_trace(3, complete=False)})

    def test_a_bad_path_is_named(self) -> None:
        for path in (self.path / "missing" / "trace.json", self.path.parent):
            result = run("bench -n 2 -e 8", UVCOLL_TRACE=str(path))
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(f'UVCOLL_TRACE: cannot write "{path}"', result.stderr)
