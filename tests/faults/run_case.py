"""What the tests of `uvcoll run` share."""

import os
import subprocess
import sys
import time
import unittest
from pathlib import Path

UVCOLL = os.environ["CLI_UNDER_TEST"]
SCENARIO = os.environ["SCENARIO"]
HANG = 120  # Seconds; only a guard.


def run(*words, env=None, **options):
    options.setdefault("input", "")
    return subprocess.run([UVCOLL, "run", *map(str, words)], capture_output=True, text=True,
                          timeout=HANG, env={**os.environ, **(env or {})}, **options)


def python(code):
    return "--", sys.executable, "-c", "import os, sys, time\n" + code


def shell(code):
    return "--", "sh", "-c", code, SCENARIO


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "gone"


class Case(unittest.TestCase):
    def start(self, *words):
        job = subprocess.Popen([UVCOLL, "run", *map(str, words)], text=True, stdin=subprocess.PIPE,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(job.kill)
        return job

    def eventually(self, pids, *states):
        deadline = time.monotonic() + HANG
        while any(state_of(pid) not in states for pid in pids):
            self.assertLess(time.monotonic(), deadline, f"{pids} never became {states}")
            time.sleep(0.01)


def read_pids(job, count):
    return [int(job.stdout.readline().split()[-1]) for _ in range(count)]
