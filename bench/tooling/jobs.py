"""Measures of whole jobs. Each function runs a job or two, and yields what it read from them."""

import json
import os
import secrets
import select
import signal
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Callable, Iterator

from .contenders import Contender
from .hosts import address_of, limited_hosts
from .processes import BenchError, Process, finish, started
from .rounds import Plan

FEW_CALLS, MANY_CALLS = 10_000, 100_000

# What was measured, its unit, and its value.
Values = Iterator[tuple[str, str, float]]


@dataclass(frozen=True)
class Setup:
    contender: Contender
    ranks: int
    size: int
    megabits: int
    timeout_s: int

    def command(self, job: str, amount: int = 0) -> list[str]:
        return [*self.contender.command(self.ranks), job, str(amount)]

    def finish(self, job: Process, succeeds: bool = True) -> tuple[str, str]:
        name = f"{self.contender.name} with {self.ranks} ranks"
        return finish(job, name, self.timeout_s, succeeds)

    def values_from(self, job: str, amount: int) -> list[float]:
        with started(self.command(job, amount), self.contender.environment) as process:
            return _values_in(self.finish(process)[0])


def _values_in(output: str) -> list[float]:
    return [float(line.split()[1]) for line in output.splitlines() if line.startswith("value ")]


def _time_of_exit(job: Process, timeout_s: int) -> float:
    """`Popen.wait` polls when it has a time limit, which would add milliseconds."""
    handle = os.pidfd_open(job.pid)
    try:
        if not select.select([handle], [], [], timeout_s)[0]:
            raise BenchError(f"{job.args!r} outlasted --timeout {timeout_s}")
        return time.monotonic()
    finally:
        os.close(handle)


def _await_looping_ranks(setup: Setup, job: Process) -> list[int]:
    """Their process ids."""
    assert job.stdout
    output = ""
    while not output.endswith("\n") or len(_values_in(output)) < setup.ranks:
        readable = select.select([job.stdout], [], [], setup.timeout_s)[0]
        piece = os.read(job.stdout.fileno(), 4096) if readable else b""
        if not piece:
            job.terminate()
            errors = setup.finish(job, succeeds=False)[1]
            raise BenchError(f"{setup.contender.name} did not start its ranks:\n{errors}")
        output += piece.decode(errors="replace")
    return [int(value) for value in _values_in(output)]


def kill(setup: Setup) -> Values:
    with started(setup.command("loop", setup.size), setup.contender.environment) as job:
        victim = max(_await_looping_ranks(setup, job))
        time.sleep(0.05)  # Past the start-up, in the steady loop.
        killed = time.monotonic()
        os.kill(victim, signal.SIGKILL)
        gone = _time_of_exit(job, setup.timeout_s)
        setup.finish(job, succeeds=False)
    yield "SIGKILL to the launcher's exit", "ms", (gone - killed) * 1e3


def start(setup: Setup) -> Values:
    began = time.monotonic()
    with started(setup.command("barrier"), setup.contender.environment) as job:
        gone = _time_of_exit(job, setup.timeout_s)
        setup.finish(job)
    yield "start, barrier and exit", "ms", (gone - began) * 1e3


def mismatch(setup: Setup) -> Values:
    for argument, call in (("lengths", "all_reduce"), ("roots", "broadcast")):
        what = f"{call} {argument} differ"
        with started(setup.command(argument), setup.contender.environment) as job:
            gone = _time_of_exit(job, setup.timeout_s)
            output, errors = setup.finish(job, succeeds=False)
        if "different calls" not in errors:
            raise BenchError(f"{what}, but the job reported:\n{errors}")
        yield f"{what}: post to the launcher's exit", "ms", (gone - _values_in(output)[0]) * 1e3


def in_flight(setup: Setup) -> Values:
    few, many = (max(setup.values_from("in_flight", calls)) for calls in (FEW_CALLS, MANY_CALLS))
    yield f"{FEW_CALLS:,} calls in flight", "ms", few * 1e3
    yield f"{MANY_CALLS:,} calls in flight", "ms", many * 1e3
    yield "the second over the first", "times", many / few


def memory(setup: Setup) -> Values:
    if setup.size * setup.ranks > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 2:
        raise BenchError("the arrays would take over half of this host's memory; lower --sizes")
    peak = max(setup.values_from("memory", setup.size))
    yield "a rank's peak resident memory beyond the array", "MiB", peak / (1 << 20)


def links(setup: Setup) -> Values:
    command = setup.contender.command(setup.ranks)
    command += ["-b", str(setup.size), "-e", str(setup.size), "-w", "1", "--iters", "3", "--json"]
    environment = setup.contender.environment | {
        "WORLD_SIZE": str(setup.ranks),
        "MASTER_ADDR": address_of(0),
        "MASTER_PORT": "29500",
        "UVCOLL_IFACE": "eth0",
        "UVCOLL_TOKEN": secrets.token_hex(32),
    }
    with ExitStack() as stack:
        hosts = limited_hosts(stack, setup.ranks, setup.megabits)
        ranks = [
            stack.enter_context(started(host.command(command), environment | {"RANK": str(rank)}))
            for rank, host in enumerate(hosts)
        ]
        outputs = [setup.finish(rank)[0] for rank in ranks]
    megabits = json.loads(outputs[0])["rows"][0]["out_of_place"]["busbw_gbps"] * 8e3
    yield "bus bandwidth", "Mbit/s", megabits
    yield f"share of a link of {setup.megabits:,} Mbit/s", "%", 100 * megabits / setup.megabits


@dataclass(frozen=True)
class Measure:
    run: Callable[[Setup], Values]
    rounds: int
    # Empty if it has no array.
    sizes: str = ""
    transports: tuple[str, ...] = ("automatic",)
    has_peers: bool = False


JOB_MEASURES = {
    "kill": Measure(kill, rounds=21, sizes="1K", has_peers=True),
    "start": Measure(start, rounds=21, has_peers=True),
    "mismatch": Measure(mismatch, rounds=9),
    "in_flight": Measure(in_flight, rounds=5),
    "memory": Measure(memory, rounds=1, sizes="1G", transports=("pipe", "shm")),
    "links": Measure(links, rounds=3, sizes="64M"),
}


@dataclass(frozen=True)
class Reading:
    ranks: int
    size: int
    contender: str
    quantity: str
    unit: str


def measure_jobs(plan: Plan, contender: Contender, ranks: int) -> Iterator[tuple[Reading, float]]:
    """One round of the plan's measure."""
    for size in plan.sizes or [0]:
        setup = Setup(contender, ranks, size, plan.link_megabits, plan.timeout_s)
        for quantity, unit, value in JOB_MEASURES[plan.measure].run(setup):
            yield Reading(ranks, size, contender.name, quantity, unit), value
