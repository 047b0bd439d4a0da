"""Reads the commands' JSON as curves of time by size."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Sequence

Document = dict[str, Any]


class PlotError(Exception):
    """A failure that needs no traceback."""


@dataclass(frozen=True)
class Point:
    time_us: float
    # How far the noise reaches: a comparison's median round, or else the time again.
    typical_us: float


@dataclass(frozen=True)
class Panel:
    collective: str
    ranks: int
    cores: int

    @property
    def title(self) -> str:
        shared = f" on {self.cores} cores" if self.ranks > self.cores else ""
        return f"{self.collective}, {self.ranks} ranks{shared}"


Curve = dict[int, Point]
Panels = dict[Panel, dict[str, Curve]]


def load(path: Path, commands: Sequence[str]) -> Document:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise PlotError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("command") not in commands:
        raise PlotError(f"{path} is not the --json output of {' or '.join(commands)}")
    return document


def _compare_points(document: Document) -> Iterator[tuple[Panel, str, int, Point]]:
    if document["measure"] != "latency":
        return
    for figure in document["figures"]:
        panel = Panel(figure["collective"], figure["ranks"], document["cores"])
        yield panel, figure["contender"], figure["bytes"], Point(figure["best"], figure["median"])


def _bench_points(document: Document) -> Iterator[tuple[Panel, str, int, Point]]:
    panel = Panel(document["collective"], document["ranks"], document["cores"])
    settings = (document["algorithm"], document["transport"], document["mode"])
    words = ["uvcoll", *(word for word in settings if word not in ("automatic", "concurrent"))]
    for row in document["rows"]:
        if timing := row.get("out_of_place") or row.get("in_place"):
            usual = row["type"] == "float32" and row["op"] in ("sum", "none")
            name = " ".join(words if usual else [*words, row["type"], row["op"]])
            yield panel, name, row["size"], Point(timing["median_us"], timing["median_us"])


def load_panels(paths: Sequence[Path]) -> Panels:
    """Each contender's fastest call at each size, over all the files."""
    panels: Panels = {}
    for path in paths:
        document = load(path, ("compare", "bench"))
        read = _compare_points if document["command"] == "compare" else _bench_points
        points = [item for item in read(document) if item[2] > 0]
        if not points:
            raise PlotError(f"{path} holds no times by size")
        for panel, name, size, point in points:
            curve = panels.setdefault(panel, {}).setdefault(name, {})
            if size not in curve or point.time_us < curve[size].time_us:
                curve[size] = point
    return panels
