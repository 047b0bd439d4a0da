"""Reads the last all-reduce out of a UVCOLL_TRACE file, and records such files."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable

from .builds import Build
from .processes import BenchError, finish, started

MODES = ("concurrent", "even_odd", "send_first")
PIPE_BYTES = 64 << 10
CHUNK_BYTES = 4 * PIPE_BYTES
TRIES = 15


@dataclass
class Span:
    category: str
    name: str
    start_us: float
    end_us: float
    details: dict[str, Any]
    children: list["Span"] = field(default_factory=list)


@dataclass(frozen=True)
class TracedCall:
    by_rank: dict[int, Span]

    @property
    def start_us(self) -> float:
        return min(call.start_us for call in self.by_rank.values())

    @property
    def duration_us(self) -> float:
        return max(call.end_us for call in self.by_rank.values()) - self.start_us

    @property
    def mode(self) -> str:
        """A call's description leaves out the default mode."""
        named = re.search(r"mode (\w+)", self.by_rank[min(self.by_rank)].details["call"])
        return named[1] if named else MODES[0]

    @property
    def deadlocked(self) -> bool:
        return any("deadlock" in call.details.get("error", "") for call in self.by_rank.values())


def _calls_in(events: Iterable[dict[str, Any]]) -> list[Span]:
    """One track's calls. What a killed rank left open ends at its last event."""
    stack = [Span("track", "", 0, 0, {})]
    for event in events:
        time, details = event["ts"], event.get("args", {})
        for unfinished in stack:
            unfinished.end_us = time + event.get("dur", 0)
        if event["ph"] == "E":
            stack.pop().details.update(details)
            continue
        span = Span(event["cat"], event["name"], time, time + event.get("dur", 0), details)
        stack[-1].children.append(span)
        if event["ph"] == "B":
            stack.append(span)
    return stack[0].children


def last_all_reduce(path: Path) -> TracedCall:
    tracks = defaultdict(list)
    try:
        events = json.loads(path.read_bytes())["traceEvents"]
        # A pid is not always the rank, since Perfetto reserves 0.
        ranks = {event["pid"]: int(event["args"]["name"].removeprefix("rank "))
                 for event in events if event.get("name") == "process_name"}
        for event in events:
            # The first track of each rank is the whole job's group.
            if event["ph"] in ("B", "E", "X") and event["tid"] == 1:
                tracks[ranks[event["pid"]]].append(event)
        calls = {rank: _calls_in(events) for rank, events in sorted(tracks.items())}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BenchError(f"{path} is not a file that UVCOLL_TRACE wrote") from None
    reductions = {r: [c for c in own if c.name == "all_reduce"] for r, own in calls.items()}
    shared = min(map(len, reductions.values()), default=0)
    if shared == 0:
        raise BenchError(f"{path} holds no all_reduce that every rank began")
    return TracedCall({rank: own[shared - 1] for rank, own in reductions.items()})


def record(build: Build, ranks: int, mode: str, path: Path) -> TracedCall:
    """The quickest of several jobs, which is the one that the scheduler disturbed least."""
    command = [*build.launch(ranks), "timeline", str(CHUNK_BYTES * ranks)]
    environment = {
        "UVCOLL_TRACE": str(path),
        "UVCOLL_MODE": mode,
        "UVCOLL_ALGORITHM": "ring",
        "UVCOLL_TRANSPORT": "pipe",
        "UVCOLL_PIPE_BYTES": str(PIPE_BYTES),
        "UVCOLL_ZERO_COPY": "off",
    }
    tries = []
    for _ in range(TRIES):
        with started(command, environment) as job:
            finish(job, f"the {mode} job", timeout_s=60, succeeds=mode != "send_first")
        tries.append(last_all_reduce(path))
    return min(tries, key=_disturbance)


def _disturbance(call: TracedCall) -> float:
    """A deadlock's length says nothing, so there the ranks should just have begun together."""
    if not call.deadlocked:
        return call.duration_us
    return max(own.start_us for own in call.by_rank.values()) - call.start_us
