"""What ranks and groups cost. The ranks' side is in jobs/costs.hpp."""

import os
import signal
from dataclasses import replace

from .footprint import Footprint, footprint
from .job_setup import Readings, Setup, Values
from .processes import started

IDLE_GROUPS, WAITING_GROUPS = 450, 1_000
_PER_RANK = "the library's own memory per rank"


def _inspect_twice(setup: Setup, name: str, amount: int = 0) -> list[Footprint]:
    """Of the ranks and their launcher, each time that all ranks hold still."""
    footprints = []
    with started(setup.command(name, amount), setup.contender.environment) as job:
        for _ in range(2):
            ranks = setup.await_ranks(job)
            footprints.append(footprint([job.pid, *ranks]))
            for rank in ranks:
                os.kill(rank, signal.SIGUSR2)
        setup.finish(job)
    return footprints


def growth(setup: Setup) -> Values:
    yield "an 8 B all-reduce", "us", max(setup.values_from("small_calls", 0))
    yield "start, barrier and exit", "ms", setup.time_whole("barrier") * 1e3
    stages = zip(("8 B", "1 MiB"), _inspect_twice(setup, "joined"), _inspect_twice(setup, "alone"))
    for size, joined, alone in stages:
        after = f"after an all-reduce of {size}"
        yield f"the job's memory {after}", "MiB", joined.bytes / (1 << 20)
        yield f"{_PER_RANK} {after}", "MiB", (joined.bytes - alone.bytes) / setup.ranks / (1 << 20)


def over_fewest_ranks(readings: Readings) -> Readings:
    """Each total of the largest job over the same round's of the smallest."""
    fewest, most = (pick(reading.ranks for reading in readings) for pick in (min, max))
    return {
        replace(large, quantity=f"{large.quantity}, over {fewest} ranks", unit="times"):
        [a / b for a, b in zip(rounds, readings[replace(large, ranks=fewest)])]
        for large, rounds in readings.items()
        if large.ranks == most != fewest and not large.quantity.startswith(_PER_RANK)
    }


def groups(setup: Setup) -> Values:
    count = setup.groups or IDLE_GROUPS
    before, after = _inspect_twice(setup, "idle_groups", count)
    each = f"for each of {count:,} idle groups"
    yield f"the job's memory {each}", "KiB", (after.bytes - before.bytes) / count / 1024
    opened = after.descriptors - before.descriptors
    yield f"a rank's descriptors {each}", "count", opened / count / setup.ranks

    count = setup.groups or WAITING_GROUPS
    alone, beside = (max(times) for times in zip(*setup.rows_from("waiting_groups", count)))
    yield "an 8 B all-reduce", "us", alone
    yield f"the same beside {count:,} groups that each wait to receive", "us", beside
    yield "the second over the first", "times", beside / alone
