"""Runs hosts and their plugins, which CTest locates through the environment."""

import os
import shutil
import socket
import subprocess
import tempfile
import unittest
from contextlib import ExitStack

HANG_SECONDS = 60


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]


class PluginTest(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = directory.name
        self.use_guest("GUEST_O0")

    def use_guest(self, variable):
        """Two files, which the loader takes for two plugins."""
        for name in ("a.so", "b.so"):
            shutil.copy(os.environ[variable], f"{self.directory}/{name}")

    def start(self, command, **variables):
        process = subprocess.Popen(command, cwd=self.directory, env=os.environ | variables,
                                   text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def lines_of(self, process):
        output, errors = process.communicate(timeout=HANG_SECONDS)
        self.assertEqual(process.returncode, 0, output + errors)
        return output.splitlines()

    def launch(self, command, **variables):
        """The lines of both ranks, in no order."""
        launcher = [os.environ["LAUNCHER"], "run", "-n", "2", "--"]
        return self.lines_of(self.start([*launcher, *command], **variables))

    def expect(self, *script, **variables):
        """Runs the steps on two ranks. A step with a colon says after it what it must give."""
        steps = [line.partition(": ") for line in script]
        expected = [f"{' '.join(step.split()[:2])}: {gives}" for step, _, gives in steps if gives]
        lines = self.launch([os.environ["SCRIPTED_HOST"], *(step for step, _, _ in steps)],
                            **variables)
        self.assertCountEqual(lines, 2 * expected)
