"""Measures of whole jobs. Each function runs a job or two, and yields what it read from them."""

import json
import os
import signal
import socket
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import median
from typing import Callable, Iterator

from . import costs
from .builds import memory_bytes
from .contenders import MPIS, PEERS, Contender
from .hosts import Switch, limited_hosts, rendezvous_on_first_host
from .job_setup import Reading, Readings, Setup, Values, time_of_exit, values_in
from .processes import BenchError, started
from .rounds import Plan

FEW_CALLS, MANY_CALLS = 10_000, 100_000
RECONNECTS = 1_000
# What job_connect reports of a rank, and by how much each may grow and still be flat: malloc keeps
# caches, and mappings merge when they happen to touch. A leak of one in every round exceeds it.
HOLDINGS = (("descriptors", "count", 0), ("threads", "count", 0), ("mappings", "count", 4),
            ("resident memory", "KiB", 256), ("heap", "KiB", 24))
MPI_INIT, AND_A_CALL = "MPI_Init", " and a first all-reduce"
RATE = "thousands a second"


def kill(setup: Setup) -> Values:
    with started(setup.command("loop", setup.size), setup.contender.environment) as job:
        victim = max(setup.await_ranks(job))
        time.sleep(0.05)  # Past the start-up, in the steady loop.
        killed = time.monotonic()
        os.kill(victim, signal.SIGKILL)
        gone = time_of_exit(job, setup.timeout_s)
        setup.finish(job, succeeds=False)
    yield "SIGKILL to the launcher's exit", "ms", (gone - killed) * 1e3


def start(setup: Setup) -> Values:
    yield "start, barrier and exit", "ms", setup.time_whole("barrier") * 1e3


def mismatch(setup: Setup) -> Values:
    for argument, call in (("lengths", "all_reduce"), ("roots", "broadcast")):
        what = f"{call} {argument} differ"
        with started(setup.command(argument), setup.contender.environment) as job:
            gone = time_of_exit(job, setup.timeout_s)
            output, errors = setup.finish(job, succeeds=False)
        if "different calls" not in errors:
            raise BenchError(f"{what}, but the job reported:\n{errors}")
        yield f"{what}: post to the launcher's exit", "ms", (gone - values_in(output)[0]) * 1e3


def in_flight(setup: Setup) -> Values:
    few, many = (max(setup.values_from("in_flight", calls)) for calls in (FEW_CALLS, MANY_CALLS))
    yield f"{FEW_CALLS:,} calls in flight", "ms", few * 1e3
    yield f"{MANY_CALLS:,} calls in flight", "ms", many * 1e3
    yield "the second over the first", "times", many / few


def memory(setup: Setup) -> Values:
    if setup.size * setup.ranks > memory_bytes() // 2:
        raise BenchError("the arrays would take over half of this host's memory; lower --sizes")
    peak = max(setup.values_from("memory", setup.size))
    yield "a rank's peak resident memory beyond the array", "MiB", peak / (1 << 20)


def links(setup: Setup) -> Values:
    command = setup.contender.command(setup.ranks)
    command += ["-b", str(setup.size), "-e", str(setup.size), "-w", "1", "--iters", "3", "--json"]
    environment = setup.contender.environment | rendezvous_on_first_host()
    environment["WORLD_SIZE"] = str(setup.ranks)
    with ExitStack() as stack:
        hosts = limited_hosts(stack, Switch(stack), setup.ranks, setup.megabits)
        ranks = [
            stack.enter_context(started(host.command(command), environment | {"RANK": str(rank)}))
            for rank, host in enumerate(hosts)
        ]
        outputs = [setup.finish(rank)[0] for rank in ranks]
    megabits = json.loads(outputs[0])["rows"][0]["out_of_place"]["busbw_gbps"] * 8e3
    yield "bus bandwidth", "Mbit/s", megabits
    yield f"share of a link of {setup.megabits:,} Mbit/s", "%", 100 * megabits / setup.megabits


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _time_join(setup: Setup, what: str, job: str, amount: int = 0) -> Values:
    """From the last rank's being ready to the last rank's being done."""
    ready, joined, summed = (max(times) for times in zip(*setup.rows_with_board(job, amount)))
    yield what, "ms", (joined - ready) * 1e3
    yield what + AND_A_CALL, "ms", (summed - ready) * 1e3


def connect(setup: Setup) -> Values:
    if setup.contender.library in PEERS:
        yield from _time_join(setup, MPI_INIT, "init")
    else:
        yield from _time_join(setup, "connect through an exchange", "exchange")
        yield from _time_join(setup, "connect through a rendezvous", "rendezvous", _free_port())


def shares_of_mpi_init(readings: Readings) -> Readings:
    """Each of our times over the same round's time of the MPI whose median is lower."""
    shares = {}
    for ours, rounds in readings.items():
        like = MPI_INIT + (AND_A_CALL if ours.quantity.endswith(AND_A_CALL) else "")
        peers = [peer for peer in readings if (peer.ranks, peer.quantity) == (ours.ranks, like)]
        if peers and ours not in peers:
            peer = min(peers, key=lambda each: median(readings[each]))
            share = replace(ours, quantity=f"{ours.quantity}, over {peer.contender}", unit="times")
            shares[share] = [mine / theirs for mine, theirs in zip(rounds, readings[peer])]
    return shares


def reconnect(setup: Setup) -> Values:
    rows = setup.rows_with_board("reconnect", RECONNECTS)
    by_rank = [[row[1:] for row in rows if row[0] == rank] for rank in range(setup.ranks)]
    flat = True
    for column, (what, unit, slack) in enumerate(HOLDINGS):
        # Of the rank that grew most.
        growth, warm = max((last[column] - first[column], first[column]) for first, last in by_rank)
        flat = flat and growth <= slack
        yield f"{what} after the warm-up", unit, warm
        yield f"{what} after {RECONNECTS:,} more rounds", unit, warm + growth
    yield "all flat", "1 for yes", float(flat)


def serving(setup: Setup) -> Values:
    streamed, answered, idle = setup.rows_from("serve", setup.size)[0]
    yield "messages from senders that run ahead", RATE, streamed / 1e3
    yield "messages that are each answered", RATE, answered / 1e3
    yield "an idle server's use of a core", "%", 100 * idle


def column(setup: Setup) -> Values:
    yield "exchanging a column", "us", max(setup.values_from("column", setup.size))


def against_fastest_peer(readings: Readings) -> Readings:
    """How many times as fast as the peer with the best median, in each round."""
    ratios = {}
    for ours, rounds in readings.items():
        peers = [peer for peer in readings if not peer.contender.startswith("uvcoll")
                 and replace(peer, contender=ours.contender) == ours]
        if peers and ours not in peers and ours.unit != "%":
            power = 1 if ours.unit == RATE else -1
            peer = max(peers, key=lambda each: median(readings[each]) ** power)
            ratio = replace(ours, quantity=f"{ours.quantity}, against {peer.contender}",
                            unit="times as fast")
            ratios[ratio] = [(mine / theirs) ** power
                             for mine, theirs in zip(rounds, readings[peer])]
    return ratios


@dataclass(frozen=True)
class Measure:
    run: Callable[[Setup], Values]
    rounds: int
    ranks: tuple[int, ...] = (4,)
    # Empty if it has no array.
    sizes: str = ""
    # What a size is that of.
    array: str = "all_reduce"
    transports: tuple[str, ...] = ("automatic",)
    peers: tuple[str, ...] = ()
    program: str = "job_uvcoll"
    # Further readings, which follow from those of all the contenders.
    derive: Callable[[Readings], Readings] = lambda readings: {}


JOB_MEASURES = {
    "kill": Measure(kill, rounds=21, sizes="1K", peers=MPIS),
    "start": Measure(start, rounds=21, peers=MPIS),
    "mismatch": Measure(mismatch, rounds=9),
    "in_flight": Measure(in_flight, rounds=5),
    "memory": Measure(memory, rounds=1, sizes="1G", transports=("pipe", "shm")),
    "links": Measure(links, rounds=3, sizes="64M"),
    "connect": Measure(connect, rounds=21, peers=MPIS, program="job_connect",
                       derive=shares_of_mpi_init),
    "reconnect": Measure(reconnect, rounds=1, program="job_connect"),
    "groups": Measure(costs.groups, rounds=1, ranks=(2,), transports=("pipe", "shm", "tcp")),
    "growth": Measure(costs.growth, rounds=3, ranks=(26, 256), derive=costs.over_fewest_ranks),
    "serving": Measure(serving, rounds=5, ranks=(65,), sizes="8,1K", peers=MPIS,
                       program="job_messages", derive=against_fastest_peer, array="messages"),
    "column": Measure(column, rounds=9, ranks=(2,), sizes="128,2K,8K,32K,256K", peers=MPIS,
                      program="job_messages", derive=against_fastest_peer, array="a column"),
}


def measure_jobs(plan: Plan, contender: Contender, ranks: int) -> Iterator[tuple[Reading, float]]:
    """One round of the plan's measure."""
    for size in plan.sizes or [0]:
        setup = Setup(contender, ranks, size, plan.link_megabits, plan.timeout_s, plan.groups)
        for quantity, unit, value in JOB_MEASURES[plan.measure].run(setup):
            yield Reading(ranks, size, contender.name, quantity, unit), value
