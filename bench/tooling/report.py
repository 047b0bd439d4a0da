"""A comparison's ratios, as tables and as JSON."""

import json
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterable, Sequence, TypeVar

from .contenders import core_count
from .rounds import Case, Entrant, Figure, Outcome, Plan
from .units import format_figure, format_size

T = TypeVar("T")

_MEANINGS = {
    "latency": "microseconds, the slowest rank's median",
    "overlap": "post and wait around a 50 ms sleep, in % of the call alone",
    "idle": "% of a core that a rank uses while it waits for a late one",
}


@dataclass(frozen=True)
class Ratio:
    """How many times as fast as the fastest peer call one of ours is."""

    case: Case
    ours: Entrant
    peer: Entrant
    of_best_rounds: float
    of_median_rounds: float


def ratios_of(plan: Plan, figures: Sequence[Figure]) -> list[Ratio]:
    if plan.measure != "latency":
        return []
    ratios = []
    for ours in (figure for figure in figures if figure.entrant.library == "uvcoll"):
        peers = [f for f in figures if f.case == ours.case and f.entrant.library != "uvcoll"]
        if peers:
            fastest = min(peers, key=lambda peer: peer.best)
            median = min(peer.median for peer in peers) / ours.median
            ratios.append(
                Ratio(ours.case, ours.entrant, fastest.entrant, fastest.best / ours.best, median)
            )
    return ratios


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _unique(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def align(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def _table(title: str, figures: Sequence[Figure], ratios: Sequence[Ratio]) -> str:
    cases = _unique(figure.case for figure in figures)

    def row(label: str, cells: dict[Case, str]) -> list[str]:
        return [label, *(cells.get(case, "") for case in cases)]

    rows = [row(title, {case: format_size(case.size) for case in cases if case.size})]
    for entrant in _unique(figure.entrant for figure in figures):
        cells = {
            figure.case: f"{format_figure(figure.best)} ({format_figure(figure.worst)})"
            for figure in figures
            if figure.entrant == entrant
        }
        rows.append(row(f"  {entrant.contender}: {entrant.call}", cells))
    if ratios:
        rows.append(row("Fastest peer", {ratio.case: ratio.peer.contender for ratio in ratios}))
        rows.append(row("Times as fast: best (median) rounds", {}))
    for entrant in _unique(ratio.ours for ratio in ratios):
        cells = {
            ratio.case: f"{ratio.of_best_rounds:.2f} ({ratio.of_median_rounds:.2f})"
            for ratio in ratios
            if ratio.ours == entrant
        }
        rows.append(row(f"  {entrant.contender}: {entrant.call}", cells))
    return align(rows)


def as_text(plan: Plan, outcome: Outcome) -> str:
    parts = [
        f"{processor()}, {core_count()} cores. Float32; {_MEANINGS[plan.measure]}.\n"
        f"Each cell is the best (worst) of {plan.rounds} interleaved rounds."
    ]
    for collective in plan.collectives:
        for ranks in plan.ranks:
            figures = [
                figure
                for figure in outcome.figures
                if (figure.case.collective, figure.case.ranks) == (collective, ranks)
            ]
            shared = f" on {core_count()} cores" if ranks > core_count() else ""
            title = f"{collective}, {ranks} ranks{shared}"
            parts.append(_table(title, figures, ratios_of(plan, figures)))
    return "\n\n".join(parts)


def as_json(plan: Plan, outcome: Outcome, skipped: Sequence[str]) -> str:
    figures = [
        asdict(figure.case)
        | asdict(figure.entrant)
        | {"best": figure.best, "median": figure.median, "worst": figure.worst}
        | {"rounds": figure.rounds}
        for figure in outcome.figures
    ]
    ratios = [
        asdict(ratio.case)
        | asdict(ratio.ours)
        | {"peer": ratio.peer.contender, "peer_call": ratio.peer.call}
        | {"of_best_rounds": ratio.of_best_rounds, "of_median_rounds": ratio.of_median_rounds}
        for ratio in ratios_of(plan, outcome.figures)
    ]
    document = {
        "command": "compare",
        "measure": plan.measure,
        "unit": "us" if plan.measure == "latency" else "percent",
        "processor": processor(),
        "cores": core_count(),
        "figures": figures,
        "ratios": ratios,
        "skipped": skipped,
        "failures": outcome.failures,
    }
    return json.dumps(document, indent=2)
