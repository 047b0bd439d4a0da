"""What bench/compare asks of one job, and the job's answers, as in harness/harness.cpp."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Round:
    # The word that the contender puts before the harness's own.
    library: str
    directory: Path
    world: int
    budget_ns: int
    collectives: list[str]
    sizes: list[int]
    shared_memory: bool
    least_hop_ns: float
    most_hop_ns: float


@dataclass(frozen=True)
class Figure:
    microseconds: float
    hop_ns: float


def parse_round() -> Round:
    if len(sys.argv) != 13:
        sys.exit("bench/compare runs this, with a library and the arguments of the C++ harness")
    library, directory, world, _, budget_ms, _, collectives, sizes, memory, _, least, most = (
        sys.argv[1:])
    return Round(library, Path(directory), int(world), int(budget_ms) * 1_000_000,
                 collectives.split(","), [int(size) for size in sizes.split(",") if size],
                 memory == "shared", float(least), float(most))


def print_figure(collective: str, call: str, figure: Figure, **fields: object) -> None:
    row = {"collective": collective, "size": 0, "bytes": 0, "bus_factor": 0, "call": call,
           "late_us": 0, "value": figure.microseconds, "hop_ns": figure.hop_ns}
    print(json.dumps(row | fields), flush=True)
