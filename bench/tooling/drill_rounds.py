"""Runs a drill in interleaved rounds, and reports its readings as a table or as JSON."""

import itertools
import json
import statistics
from dataclasses import asdict, dataclass, field
from typing import Sequence

from .contenders import CompareError, Contender, core_count
from .drills import DRILLS, Setup
from .report import align, processor
from .rounds import Plan, turns
from .units import format_figure, format_size


@dataclass(frozen=True)
class Row:
    ranks: int
    size: int
    contender: str
    quantity: str
    unit: str


@dataclass
class Record:
    rounds: dict[Row, list[float]] = field(default_factory=dict)
    # Peers that dropped out, and why.
    failures: list[str] = field(default_factory=list)


def run(plan: Plan, contenders: Sequence[Contender], megabits: int) -> Record:
    """A peer that fails sits out the later rounds; a failure of uvcoll's ends the comparison."""
    record = Record()
    dropped = set()
    for contender, ranks in turns(plan, contenders):
        if contender.name in dropped:
            continue
        try:
            for size in plan.sizes or [0]:
                setup = Setup(contender, ranks, size, megabits, plan.timeout_s)
                for quantity, unit, value in DRILLS[plan.measure].run(setup):
                    row = Row(ranks, size, contender.name, quantity, unit)
                    record.rounds.setdefault(row, []).append(value)
        except CompareError as error:
            if contender.library == "uvcoll":
                raise
            dropped.add(contender.name)
            record.failures.append(str(error))
    return record


def _spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def as_text(plan: Plan, record: Record) -> str:
    parts = [f"{processor()}, {core_count()} cores. Interleaved rounds: {plan.rounds}."]
    for ranks, size in itertools.product(plan.ranks, plan.sizes or [0]):
        title = f"{ranks} ranks" + (f", all_reduce of {format_size(size)}" if size else "")
        lines = [[title, "median", "least", "most"]]
        lines += [
            [f"  {row.contender}: {row.quantity} ({row.unit})"]
            + [format_figure(value) for value in _spread(values).values()]
            for row, values in record.rounds.items()
            if (row.ranks, row.size) == (ranks, size)
        ]
        parts.append(align(lines))
    return "\n\n".join(parts)


def as_json(plan: Plan, record: Record, skipped: Sequence[str]) -> str:
    document = {
        "command": "compare",
        "measure": plan.measure,
        "processor": processor(),
        "cores": core_count(),
        "readings": [
            asdict(row) | _spread(values) | {"rounds": values}
            for row, values in record.rounds.items()
        ],
        "skipped": skipped,
        "failures": record.failures,
    }
    return json.dumps(document, indent=2)
