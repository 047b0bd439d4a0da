"""Follows the ranks of tests/cluster/survivor.cpp, and checks that they agree on each group."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, Optional

HANG_SECONDS = 100  # Only a guard.


class Broken(AssertionError):
    """The job has hung, or its ranks disagree."""


class Holdings(NamedTuple):
    descriptors: int
    threads: int
    mappings: int
    resident_kib: int


def holdings_of(pid: int) -> Holdings:
    process = Path("/proc", str(pid))
    pages = int((process / "statm").read_text().split()[1])
    return Holdings(len(os.listdir(process / "fd")), len(os.listdir(process / "task")),
                    (process / "maps").read_text().count("\n"),
                    pages * os.sysconf("SC_PAGE_SIZE") // 1024)


@dataclass
class Group:
    generation: int
    world: int
    origins: dict[int, int] = field(default_factory=dict)  # By rank, as far as they are known.

    def place(self, rank: int, origin: int) -> None:
        is_as_before = self.origins.setdefault(rank, origin) == origin
        in_order = [self.origins[each] for each in sorted(self.origins)]
        if not is_as_before or rank >= self.world or in_order != sorted(set(in_order)):
            raise Broken(f"origin {origin} is said to be rank {rank} of {self}")


@dataclass
class Rank:
    pid: int
    origin: int
    is_replacement: bool = False
    group: Optional[Group] = None
    is_summing: bool = False
    end: Optional[str] = None  # "well", "killed", or an error.


class Survivors:
    def __init__(self) -> None:
        self.processes: list[subprocess.Popen[str]] = []
        self.lines: list[str] = []
        self.ranks: dict[int, Rank] = {}  # By process.
        self.groups: dict[tuple[int, int], Group] = {}  # By first job and generation.
        self._readers: list[threading.Thread] = []
        self._news = threading.Condition()
        self._fault: Optional[str] = None

    def follow(self, process: "subprocess.Popen[str]") -> None:
        """A rank, or a launcher that forwards the output of its ranks."""
        self.processes.append(process)
        self._readers.append(threading.Thread(target=self._read, args=[process], daemon=True))
        self._readers[-1].start()

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
        for reader in self._readers:
            reader.join(HANG_SECONDS)

    def output(self) -> str:
        return "".join(self.lines)

    def running(self) -> dict[int, Rank]:
        """By origin."""
        with self._news:
            return {rank.origin: rank for rank in self.ranks.values() if rank.end is None}

    def send(self, number: int, *origins: int) -> None:
        """To those of `origins` that are running."""
        with self._news:
            for rank in filter(None, map(self.running().get, origins)):
                if number == signal.SIGKILL:
                    rank.end = "killed"
                with suppress(ProcessLookupError):
                    os.kill(rank.pid, number)

    def kill(self, *origins: int) -> None:
        self.send(signal.SIGKILL, *origins)

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        with self._news:
            if not self._news.wait_for(lambda: self._fault or condition(), HANG_SECONDS):
                self._fault = f"waited in vain for {what}"
            self.check(self._fault is None, str(self._fault))

    def check(self, holds: object, complaint: str) -> None:
        if not holds:
            raise Broken(f"{complaint}; the last output:\n{''.join(self.lines[-120:])}")

    def summing_group(self, origins: Iterable[int]) -> Optional[Group]:
        """The group of just these ranks, if all of them are at work in it."""
        running = self.running()
        ranks = [running.get(origin) for origin in origins]
        groups = [rank.group if rank and rank.is_summing else None for rank in ranks]
        first = groups[0] if groups else None
        is_shared = first and all(group is first for group in groups) and first.world == len(groups)
        return first if is_shared else None

    def await_group(self, origins: Iterable[int]) -> Group:
        members = list(origins)
        with self._news:
            self.wait_until(lambda: self.summing_group(members), f"a group of {members}")
            group = self.summing_group(members)
        assert group
        return group

    def await_ends(self, origins: Iterable[int]) -> list[str]:
        """How the latest process of each origin has ended."""
        with self._news:
            latest = {rank.origin: rank for rank in self.ranks.values()}
        ranks = [latest[origin] for origin in origins]
        self.wait_until(lambda: all(rank.end for rank in ranks), f"the end of {ranks}")
        return [str(rank.end) for rank in ranks]

    def await_exits(self) -> list[int]:
        statuses = [process.wait(HANG_SECONDS) for process in self.processes]
        for reader in self._readers:
            reader.join(HANG_SECONDS)
        self.check(self._fault is None, str(self._fault))
        return statuses

    def finish(self, origins: Iterable[int]) -> list[int]:
        """Waits for this group, and has it end well. Returns the status of each process."""
        members = list(origins)
        self.await_group(members)
        self.send(signal.SIGUSR2, members[0])
        self.check(set(self.await_ends(members)) == {"well"}, "the last group has failed")
        return self.await_exits()

    def _read(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        for line in process.stdout:
            with self._news:
                self.lines.append(line)
                pid, _, report = line.rstrip().partition(" ")
                try:
                    if pid.isdecimal():
                        self._hear(int(pid), *report.partition(" ")[::2])
                except Broken as fault:
                    self._fault = self._fault or str(fault)
                self._news.notify_all()

    def _hear(self, pid: int, word: str, rest: str) -> None:
        if word == "started":
            self.ranks.pop(pid, None)
            self.ranks[pid] = Rank(pid, int(rest))
            return
        rank = self.ranks[pid]
        rank.is_summing = word == "sums"
        if word == "group":
            job, generation, place, world, origin, is_replacement = map(int, rest.split())
            rank.is_replacement = bool(is_replacement)
            rank.group = self.groups.setdefault((job, generation), Group(generation, world))
            if (world, origin) != (rank.group.world, rank.origin):
                raise Broken(f"origin {origin} has a world of {world}, but is {rank}")
            rank.group.place(place, origin)
        elif word == "sums":
            assert rank.group
            for place, member in enumerate(rest.split()):
                rank.group.place(place, int(member))
        elif word == "ended":
            rank.end = rank.end or rest
        elif word == "wrong":
            raise Broken(f"{rest} on {rank}")
