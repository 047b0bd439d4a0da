"""Runs one contender's whole job, and reads what its ranks report."""

import os
import secrets
import select
import tempfile
import time
from dataclasses import dataclass
from typing import Iterator, Optional

from .contenders import Contender
from .processes import BenchError, Process, finish, started

# What was measured, its unit, and its value.
Values = Iterator[tuple[str, str, float]]


@dataclass(frozen=True)
class Setup:
    contender: Contender
    ranks: int
    size: int
    megabits: int
    timeout_s: int
    # Takes the place of a measure's own numbers of groups.
    groups: Optional[int]

    def command(self, job: str, amount: int = 0) -> list[str]:
        return [*self.contender.command(self.ranks), job, str(amount)]

    def finish(self, job: Process, succeeds: bool = True) -> tuple[str, str]:
        name = f"{self.contender.name} with {self.ranks} ranks"
        return finish(job, name, self.timeout_s, succeeds)

    def rows_from(self, job: str, amount: int) -> list[list[float]]:
        with started(self.command(job, amount), self.contender.environment) as process:
            return _rows_in(self.finish(process)[0])

    def values_from(self, job: str, amount: int) -> list[float]:
        return [row[0] for row in self.rows_from(job, amount)]

    def time_whole(self, job: str) -> float:
        """Seconds from starting the launcher to its exit."""
        began = time.monotonic()
        with started(self.command(job), self.contender.environment) as process:
            gone = time_of_exit(process, self.timeout_s)
            self.finish(process)
        return gone - began

    def await_ranks(self, job: Process) -> list[int]:
        """The process ids that the ranks report when they are ready."""
        assert job.stdout
        output = ""
        while not output.endswith("\n") or len(values_in(output)) < self.ranks:
            readable = select.select([job.stdout], [], [], self.timeout_s)[0]
            piece = os.read(job.stdout.fileno(), 4096) if readable else b""
            if not piece:
                job.terminate()
                errors = self.finish(job, succeeds=False)[1]
                raise BenchError(f"{self.contender.name} lost its ranks:\n{errors}")
            output += piece.decode(errors="replace")
        return [int(value) for value in values_in(output)]

    def rows_with_board(self, job: str, amount: int = 0) -> list[list[float]]:
        """Of a job whose ranks meet at a board: see jobs/board.hpp."""
        with tempfile.TemporaryDirectory(prefix="uvcoll-compare-") as directory:
            environment = self.contender.environment | {
                "BOARD_FILE": f"{directory}/board",
                "BOARD_RANKS": str(self.ranks),
                "UVCOLL_TOKEN": secrets.token_hex(32),
            }
            with started(self.command(job, amount), environment) as process:
                return _rows_in(self.finish(process)[0])


@dataclass(frozen=True)
class Reading:
    ranks: int
    size: int
    contender: str
    quantity: str
    unit: str


# Each reading's value in every round.
Readings = dict[Reading, list[float]]


def _rows_in(output: str) -> list[list[float]]:
    lines = (line.split()[1:] for line in output.splitlines() if line.startswith("value "))
    return [[float(word) for word in words] for words in lines]


def values_in(output: str) -> list[float]:
    return [row[0] for row in _rows_in(output)]


def time_of_exit(job: Process, timeout_s: int) -> float:
    """`Popen.wait` polls when it has a time limit, which would add milliseconds."""
    handle = os.pidfd_open(job.pid)
    try:
        if not select.select([handle], [], [], timeout_s)[0]:
            raise BenchError(f"{job.args!r} outlasted --timeout {timeout_s}")
        return time.monotonic()
    finally:
        os.close(handle)
