"""Reads the commands' JSON as curves of time by size."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from .builds import Build
from .contenders import PEERS
from .processes import BenchError

Document = dict[str, Any]


@dataclass(frozen=True)
class Point:
    time_us: float
    # How far the noise reaches: a comparison's median round, or else the time again.
    typical_us: float
    bus_factor: float
    processor: str = ""


@dataclass(frozen=True)
class Panel:
    collective: str
    ranks: int
    cores: int
    network: str = ""

    @property
    def title(self) -> str:
        shared = f" on {self.cores} cores" if self.ranks > self.cores else ""
        return f"{self.collective}, {self.ranks} ranks{shared}{self.network}"


Curve = dict[int, Point]
Panels = dict[Panel, dict[str, Curve]]


def load(path: Path, commands: Sequence[str]) -> Document:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise BenchError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("command") not in commands:
        raise BenchError(f"{path} is not the --json output of {' or '.join(commands)}")
    return document


def _bus_factor(timing: Document) -> float:
    return float(timing["busbw_gbps"] / timing["algbw_gbps"])


def _add_bus_factors(document: Document, build: Callable[[], Build]) -> None:
    """A comparison saved by version 0.1.0 has none, so this asks the command."""
    @functools.cache
    def ask(collective: str, ranks: int) -> float:
        (row,) = build().describe(collective, ranks)["rows"]
        return _bus_factor(row["out_of_place"] or row["in_place"])

    for figure in document.get("figures", []):
        if figure["bytes"] and "bus_factor" not in figure:
            figure["bus_factor"] = ask(figure["collective"], figure["ranks"])


def _curve_name(figure: Document, document: Document) -> str:
    """A peer's tuned variants, whose names are longer, join its own curve."""
    if figure["library"] not in PEERS:
        return str(figure["contender"])
    return min((str(other["contender"]) for other in document["figures"]
                if other["library"] == figure["library"]), key=len)


def _compare_points(document: Document) -> Iterator[tuple[Panel, str, int, Point]]:
    links = document.get("network")
    network = f", {links['hosts']} hosts {links['measured_delay_us']:.0f} µs apart" if links else ""
    for figure in document["figures"] if document["measure"] == "latency" else []:
        if figure["bytes"]:
            panel = Panel(figure["collective"], figure["ranks"], document["cores"], network)
            point = Point(figure["best"], figure["median"], figure["bus_factor"],
                          document["processor"])
            yield panel, _curve_name(figure, document), figure["bytes"], point


def _bench_points(document: Document) -> Iterator[tuple[Panel, str, int, Point]]:
    panel = Panel(document["collective"], document["ranks"], document["cores"])
    settings = (document["algorithm"], document["transport"], document["mode"])
    words = ["uvcoll", *(word for word in settings if word not in ("automatic", "concurrent"))]
    for row in document["rows"]:
        if row["size"] and (timing := row.get("out_of_place") or row.get("in_place")):
            usual = row["type"] == "float32" and row["op"] in ("sum", "none")
            name = " ".join(words if usual else [*words, row["type"], row["op"]])
            time_us = timing["median_us"]
            yield panel, name, row["size"], Point(time_us, time_us, _bus_factor(timing))


def load_panels(paths: Sequence[Path], build: Callable[[], Build]) -> Panels:
    """Each contender's fastest call at each size, over all the files."""
    panels: Panels = {}
    for path in paths:
        document = load(path, ("compare", "bench"))
        _add_bus_factors(document, build)
        read = _compare_points if document["command"] == "compare" else _bench_points
        points = list(read(document))
        if not points:
            raise BenchError(f"{path} holds no times by size")
        for panel, name, size, point in points:
            curve = panels.setdefault(panel, {}).setdefault(name, {})
            if size not in curve or point.time_us < curve[size].time_us:
                curve[size] = point
    return panels
