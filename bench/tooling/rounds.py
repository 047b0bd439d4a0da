"""Runs the contenders in short interleaved rounds, so that a noisy minute hits them all alike."""

import json
import math
import sys
import tempfile
from dataclasses import dataclass, field
from typing import Callable, Iterator, Optional, Sequence, TypeVar

from .contenders import PEERS, Contender
from .processes import BenchError, finish, started

Key = TypeVar("Key")

MANY_RANKS = 16
ANY_HOP = (0.0, math.inf)


@dataclass(frozen=True)
class Plan:
    measure: str
    ranks: Sequence[int]
    collectives: Sequence[str]
    sizes: Sequence[int]
    peer_calls: str
    rounds: int
    budget_ms: int
    timeout_s: int
    link_megabits: int
    groups: Optional[int] = None
    latenesses_us: Sequence[int] = (0,)
    # Whether many ranks leave out the large sizes, which would take minutes and gigabytes.
    trims_sizes: bool = False
    hop_ns: tuple[float, float] = ANY_HOP

    def sizes_for(self, ranks: int) -> list[int]:
        trimmed = self.trims_sizes and ranks >= MANY_RANKS
        return [size for size in self.sizes if not trimmed or size <= 1 << 20]


@dataclass(frozen=True)
class Case:
    collective: str
    ranks: int
    size: int
    # The size after rounding to whole elements and equal chunks.
    bytes: int
    bus_factor: float
    late_us: int
    threads: Optional[str]


@dataclass(frozen=True)
class Call:
    contender: str
    library: str
    call: str
    memory: str


# Those of each training job's first steps.
Losses = list[tuple[Case, Call, list[float]]]


@dataclass(frozen=True)
class Notes:
    """What the programs report beside their figures."""

    # How long a cache line took between two cores.
    hops_ns: list[float] = field(default_factory=list)
    losses: Losses = field(default_factory=list)


def time_calls(
    notes: Notes, plan: Plan, contender: Contender, ranks: int
) -> Iterator[tuple[tuple[Case, Call], float]]:
    """One round of a program in contenders/ or python/. Lower is better for every measure."""
    calls = plan.peer_calls if contender.library in PEERS else "all"
    calls = "blocking" if contender.only else calls
    with tempfile.TemporaryDirectory(prefix="uvcoll-compare-") as directory:
        words = [directory, str(ranks), plan.measure, str(plan.budget_ms), calls]
        words += [contender.only or ",".join(plan.collectives)]
        words += [",".join(map(str, plan.sizes_for(ranks)))]
        words += [contender.memory, ",".join(map(str, plan.latenesses_us))]
        words += map(str, plan.hop_ns)
        trace = {"UVCOLL_TRACE": f"{directory}/trace.json" if contender.traced else ""}
        with started(contender.command(ranks) + words, contender.environment | trace) as process:
            output = finish(process, f"{contender.name} with {ranks} ranks", plan.timeout_s)[0]
    # Some peers print their warnings on standard output.
    for row in (json.loads(line) for line in output.splitlines() if line.startswith("{")):
        case = Case(row["collective"], ranks, row["size"], row["bytes"], row["bus_factor"],
                    row["late_us"], contender.threads)
        call = Call(contender.name, contender.library, row["call"], contender.memory)
        if row["hop_ns"]:
            notes.hops_ns.append(row["hop_ns"])
        if "losses" in row:
            notes.losses.append((case, call, row["losses"]))
        yield (case, call), row["value"]


def run_rounds(
    plan: Plan,
    contenders: Sequence[Contender],
    run_round: Callable[[Plan, Contender, int], Iterator[tuple[Key, float]]],
) -> tuple[dict[Key, list[float]], list[str]]:
    """Each key's value in every round, and why peers dropped out.

    Each round starts with a different contender. A failure of uvcoll's ends the comparison.
    """
    values: dict[Key, list[float]] = {}
    failures: dict[tuple[str, int], str] = {}
    for number in range(plan.rounds):
        print(f"round {number + 1} of {plan.rounds}", file=sys.stderr)
        first = number % len(contenders)
        for ranks in plan.ranks:
            for contender in [*contenders[first:], *contenders[:first]]:
                if (contender.name, ranks) in failures or not contender.runs(ranks):
                    continue
                try:
                    for key, value in run_round(plan, contender, ranks):
                        values.setdefault(key, []).append(value)
                except BenchError as error:
                    if contender.library not in PEERS:
                        raise
                    failures[contender.name, ranks] = str(error)
    return values, list(failures.values())
