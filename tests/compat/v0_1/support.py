"""Starts the programs under test, whose paths come in COMPAT_ variables."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence

UVCOLL = os.environ["COMPAT_UVCOLL"]
RANK = os.environ["COMPAT_RANK"]

# Seconds. It only guards against a hang, so a very slow machine may raise it.
GUARD = int(os.environ.get("COMPAT_GUARD", "240"))

NUMBER = (int, float)

Result = subprocess.CompletedProcess
Process = subprocess.Popen

_SETTINGS = ("UVCOLL_", "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_",
             "TORCHELASTIC_", "SLURM_", "PMI_", "PMIX_", "OMPI_")


def _restore_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def started(command: Sequence[str], **variables: str) -> Iterator[Process]:
    """It has pipes for its streams and none of the caller's settings, and ends with the block."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(_SETTINGS)}
    with Process(command, env=inherited | variables, text=True, preexec_fn=_restore_signals,
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process: Process, stdin: str = "") -> Result:
    stdout, stderr = process.communicate(stdin, timeout=GUARD)
    return Result(process.args, process.returncode, stdout, stderr)


def run(command: Sequence[str], stdin: str = "", **variables: str) -> Result:
    with started(command, **variables) as process:
        return finish(process, stdin)


def uvcoll(words: str, *more: str, **variables: str) -> Result:
    return run([UVCOLL, *words.split(), *more], **variables)


def launched(ranks: int, scenario: str) -> list[str]:
    return [UVCOLL, "run", "-n", str(ranks), "--", RANK, scenario]


def output(result: Result) -> str:
    if result.returncode != 0:
        raise AssertionError(f"{result.args} ended with {result.returncode}:\n{result.stderr}")
    return result.stdout


def document(result: Result) -> Any:
    return json.loads(output(result))


def records(result: Result) -> list[Any]:
    return [json.loads(line) for line in output(result).splitlines()]


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + GUARD
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError("it never happened")
        time.sleep(0.005)


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """While it is bound and not listening, the kernel gives it to nobody else who asks for a free
    port, but lets a server that names it listen there."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def run_ranks(command: Sequence[str], *ranks: Mapping[str, str], **shared: str) -> list[Result]:
    """One process for each set of variables, as a launcher other than ours would start them."""
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(started(command, **{**shared, **own})) for own in ranks]
        return [finish(process) for process in processes]


def run_pair(command: Sequence[str], **variables: str) -> list[Result]:
    with reserved_port() as port:
        return run_ranks(command, {"RANK": "0"}, {"RANK": "1"}, WORLD_SIZE="2",
                         MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), **variables)


class Case(unittest.TestCase):
    maxDiff = None

    def scratch(self, name: str) -> Path:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        return Path(directory.name, name)

    def assert_has(self, actual: Mapping[str, Any], **expected: Any) -> None:
        """Each field has the given value, or one of the given types. There may be more fields."""
        for name, wanted in expected.items():
            self.assertIn(name, actual)
            value = actual[name]
            if isinstance(wanted, (type, tuple)):
                self.assertIn(type(value), wanted if isinstance(wanted, tuple) else [wanted], name)
            else:
                self.assertEqual((type(value), value), (type(wanted), wanted), name)

    def assert_close(self, actual: float, expected: float) -> None:
        self.assertAlmostEqual(actual, expected, delta=abs(expected) * 1e-3)

    def assert_status(self, result: Result, status: int) -> None:
        self.assertEqual(result.returncode, status, f"{result.args}:\n{result.stderr}")
