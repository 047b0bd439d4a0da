"""Runs the contenders in short interleaved rounds, so that a noisy minute hits them all alike."""

import json
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from typing import Iterator, Sequence

from .contenders import CompareError, Contender
from .processes import finish, started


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


@dataclass(frozen=True)
class Case:
    collective: str
    ranks: int
    size: int
    # The size after rounding to whole elements and equal chunks.
    bytes: int


@dataclass(frozen=True)
class Entrant:
    contender: str
    library: str
    call: str


@dataclass
class Figure:
    """One entrant's value in each round of a case. Lower is better for every measure."""

    case: Case
    entrant: Entrant
    rounds: list[float] = field(default_factory=list)

    @property
    def best(self) -> float:
        return min(self.rounds)

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    @property
    def worst(self) -> float:
        return max(self.rounds)


@dataclass
class Outcome:
    figures: list[Figure]
    # Peers that dropped out, and why.
    failures: list[str]


def _run_once(plan: Plan, contender: Contender, ranks: int) -> str:
    calls = "all" if contender.library == "uvcoll" else plan.peer_calls
    with tempfile.TemporaryDirectory(prefix="uvcoll-compare-") as directory:
        job = [directory, str(ranks), plan.measure, str(plan.budget_ms), calls]
        job += [",".join(plan.collectives), ",".join(map(str, plan.sizes))]
        trace = {"UVCOLL_TRACE": f"{directory}/trace.json" if contender.traced else ""}
        with started(contender.command(ranks) + job, contender.environment | trace) as process:
            return finish(process, f"{contender.name} with {ranks} ranks", plan.timeout_s)[0]


def _record(
    figures: dict[tuple[Case, Entrant], Figure], contender: Contender, ranks: int, output: str
) -> None:
    # Some peers print their warnings on standard output.
    for row in (json.loads(line) for line in output.splitlines() if line.startswith("{")):
        case = Case(row["collective"], ranks, row["size"], row["bytes"])
        entrant = Entrant(contender.name, contender.library, row["call"])
        figures.setdefault((case, entrant), Figure(case, entrant)).rounds.append(row["value"])


def turns(plan: Plan, contenders: Sequence[Contender]) -> Iterator[tuple[Contender, int]]:
    """Who runs next, and with how many ranks. Each round starts with a different contender."""
    for number in range(plan.rounds):
        print(f"round {number + 1} of {plan.rounds}", file=sys.stderr)
        first = number % len(contenders)
        for ranks in plan.ranks:
            for contender in [*contenders[first:], *contenders[:first]]:
                yield contender, ranks


def run_rounds(plan: Plan, contenders: Sequence[Contender]) -> Outcome:
    """A peer that fails sits out the later rounds; a failure of uvcoll's ends the comparison."""
    figures: dict[tuple[Case, Entrant], Figure] = {}
    failures: dict[tuple[str, int], str] = {}
    for contender, ranks in turns(plan, contenders):
        if (contender.name, ranks) in failures:
            continue
        try:
            _record(figures, contender, ranks, _run_once(plan, contender, ranks))
        except CompareError as error:
            if contender.library == "uvcoll":
                raise
            failures[contender.name, ranks] = str(error)
    return Outcome(list(figures.values()), list(failures.values()))
