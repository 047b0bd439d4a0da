"""Runs the examples, which CTest locates through the environment."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HANG_SECONDS = 120


def example(name, *arguments):
    return [Path(os.environ["EXAMPLES_DIRECTORY"]) / name, *arguments]


def launched(ranks, command, *flags):
    return [os.environ["LAUNCHER"], "run", "-n", ranks, *flags, "--", *command]


def run(command):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=HANG_SECONDS)


def numbers(pattern, text):
    """The groups of each line that matches, as numbers."""
    return [tuple(map(float, match.groups())) for match in re.finditer(pattern, text, re.M)]


class ExampleTest(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def output_of(self, command):
        result = run(command)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def assert_refused(self, command, message):
        result = run(command)
        self.assertEqual(result.returncode, 1, result.stdout + result.stderr)
        self.assertIn(message, result.stderr)
        self.assertEqual(result.stdout, "")
