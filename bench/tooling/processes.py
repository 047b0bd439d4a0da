"""Starts a job, and sees to it that the job ends."""

import os
import subprocess
from contextlib import contextmanager
from typing import Iterator, Sequence

Process = subprocess.Popen[str]


class BenchError(Exception):
    """A failure that needs no traceback."""


class BadArgument(BenchError):
    """A program ended with status 2."""


@contextmanager
def started(command: Sequence[str], environment: dict[str, str]) -> Iterator[Process]:
    with subprocess.Popen(
        command,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(timeout=5)  # A launcher needs a moment to end its ranks.
            except subprocess.TimeoutExpired:
                process.kill()


def finish(process: Process, name: str, timeout_s: int, succeeds: bool = True) -> tuple[str, str]:
    """Its output and errors, if it ends in time and as `succeeds` expects."""
    try:
        output, errors = process.communicate(timeout=timeout_s)
    except subprocess.TimeoutExpired:
        raise BenchError(f"{name} outlasted --timeout {timeout_s}") from None
    if (process.returncode == 0) != succeeds:
        kind = BadArgument if process.returncode == 2 else BenchError
        raise kind(f"{name} ended with status {process.returncode}:\n{errors.strip()}")
    return output, errors
