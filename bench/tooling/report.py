"""A comparison's results, as tables and as the fields of its JSON."""

import itertools
import platform
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any, Callable, Iterable, Optional, Sequence

from .builds import core_count
from .contenders import BARE, BASELINE, DEFAULT_THREADS, ONE_THREAD, ORDINARY, PEERS
from .job_setup import Reading
from .network import Links
from .rounds import Call, Case, Plan
from .units import format_figure, format_microseconds, format_size

Figures = dict[tuple[Case, Call], list[float]]
# The text, and the JSON's fields.
Report = tuple[str, dict[str, Any]]

_MEANINGS = {
    "latency": "microseconds, the slowest rank's median",
    "overlap": "post and wait around a 50 ms sleep, in % of the call alone",
    "idle": "% of a core that a rank uses while it waits for a late one",
    "late": "microseconds from a late rank's arrival to the last result, by its lateness",
    "shared_core": "a computation beside waiting ranks on its core, in % of its time alone",
    "numpy": "microseconds from Python, against mpi4py, the slowest rank's median",
    "torch": "microseconds through torch.distributed, the slowest rank's median",
    "training": "microseconds for a training step, the slowest rank's median",
}
_TIMES = ("latency", "late", "numpy", "torch", "training")
_THREADS = {None: "", ONE_THREAD: ", one thread each", DEFAULT_THREADS: ", default threads"}


@dataclass(frozen=True)
class Ratio:
    """How many times as fast as the fastest of some other calls one of ours is."""

    peer: str
    peer_call: str
    of_best_rounds: float
    of_median_rounds: float


Ratios = dict[tuple[Case, Call], Ratio]


def _ratios(figures: Figures, against: Callable[[Call, Call], bool]) -> Ratios:
    ratios = {}
    for (case, ours), rounds in figures.items():
        others = {call: r for (c, call), r in figures.items() if c == case and against(ours, call)}
        if ours.library == "uvcoll" and others:
            fastest = min(others, key=lambda call: min(others[call]))
            ratios[case, ours] = Ratio(
                fastest.contender, fastest.call, min(others[fastest]) / min(rounds),
                min(median(times) for times in others.values()) / median(rounds))
    return ratios


def _is_baseline_of(ours: Call, other: Call) -> bool:
    return other == replace(ours, contender=f"{ours.contender} {BASELINE}", library=BASELINE)


def _is_from(*libraries: str) -> Callable[[Call, Call], bool]:
    """A call on shared buffers counts only against another."""
    return lambda ours, other: (
        other.library in libraries and other.memory in (ORDINARY, ours.memory))


def _fastest_bare_loops(cases: Sequence[Case], figures: Figures) -> Figures:
    """The table has room only for each bare contender's winners."""
    winners = {}
    for (case, call), rounds in sorted(figures.items(), key=lambda item: -min(item[1])):
        if call.library == BARE and case in cases:
            winners[case, call.contender] = (case, call), rounds
    return dict(winners[key] for key in sorted(winners, key=lambda key: (key[1], key[0].size)))


def _heading(case: Case) -> str:
    size = format_size(case.size) if case.size else ""
    return f"{size} {format_microseconds(case.late_us)}" if case.late_us else size


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def align(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def _table(
    cases: Sequence[Case], figures: Figures, peers: Ratios, baseline: Ratios, bare: Ratios
) -> str:
    def row(label: str, cells: Iterable[tuple[Case, str]] = ()) -> list[str]:
        by_case = dict(cells)
        return [label, *(by_case.get(case, "") for case in cases)]

    def rows_by_call(cells: dict[tuple[Case, Call], str]) -> list[list[str]]:
        return [
            row(f"  {call.contender}: {call.call}", ((c, cells.get((c, call), "")) for c in cases))
            for call in dict.fromkeys(call for case, call in cells if case in cases)
        ]

    def ratio_rows(title: str, ratios: Ratios) -> list[list[str]]:
        rows = rows_by_call({key: f"{ratio.of_best_rounds:.2f} ({ratio.of_median_rounds:.2f})"
                             for key, ratio in ratios.items()})
        return [row(f"{title}: best (median) rounds"), *rows] if rows else []

    shared = f" on {core_count()} cores" if cases[0].ranks > core_count() else ""
    title = f"{cases[0].collective}, {cases[0].ranks} ranks{shared}{_THREADS[cases[0].threads]}"
    rows = [row(title, ((case, _heading(case)) for case in cases))]
    shown = {key: rounds for key, rounds in figures.items() if key[1].library != BARE}
    rows += rows_by_call({key: f"{format_figure(min(rounds))} ({format_figure(max(rounds))})"
                          for key, rounds in (shown | _fastest_bare_loops(cases, figures)).items()})
    if against_peers := ratio_rows("Times as fast", peers):
        rows.append(row("Fastest peer", ((case, r.peer) for (case, _), r in peers.items())))
    rows += against_peers + ratio_rows("Times as fast as the baseline", baseline)
    return align(rows + ratio_rows("Times as fast as the bare loop", bare))


def _about_hops(least: float, most: float) -> str:
    if most == 0:
        return ""
    advice = " Rounds so unlike do not compare well; see --hop." if most > 3 * least else ""
    return f"\nA cache line took {least:.0f} to {most:.0f} ns between two cores.{advice}"


def of_calls(
    plan: Plan, figures: Figures, hops_ns: Sequence[float], links: Optional[Links]
) -> Report:
    hops = {"least": min(hops_ns, default=0), "most": max(hops_ns, default=0)}
    latencies = figures if plan.measure in _TIMES else {}
    peers = _ratios(latencies, _is_from(*PEERS))
    bare = _ratios(latencies, _is_from(BARE))
    baseline = _ratios(latencies, _is_baseline_of)
    parts = [
        f"{processor()}, {core_count()} cores. Float32; {_MEANINGS[plan.measure]}.\n"
        f"Each cell is the best (worst) of {plan.rounds} interleaved rounds."
        + _about_hops(**hops)
        + (f"\n{links}." if links else "")
    ]
    cases = dict.fromkeys(case for case, _ in figures)
    collectives = dict.fromkeys(case.collective for case in cases)
    for shown in itertools.product(collectives, plan.ranks, _THREADS):
        columns = [case for case in cases if (case.collective, case.ranks, case.threads) == shown]
        if columns:
            parts.append(_table(columns, figures, peers, baseline, bare))

    def records(ratios: Ratios) -> list[dict[str, Any]]:
        return [asdict(case) | asdict(call) | asdict(r) for (case, call), r in ratios.items()]

    return "\n\n".join(parts), {
        "unit": "us" if plan.measure in _TIMES else "percent",
        "hop_ns": hops,
        "network": links and asdict(links),
        "figures": [
            asdict(case) | asdict(call) | {"rounds": rounds}
            | {"best": min(rounds), "median": median(rounds), "worst": max(rounds)}
            for (case, call), rounds in figures.items()
        ],
        "ratios": records(peers),
        "baseline_ratios": records(baseline),
        "bare_ratios": records(bare),
    }


def with_losses(report: Report, differences: Sequence[float]) -> Report:
    text, fields = report
    if differences:
        text += f"\n\nLosses differ by at most {max(differences):.2g} of their size."
    return text, fields | {"loss_difference": max(differences, default=None)}


def of_jobs(plan: Plan, readings: dict[Reading, list[float]], array: str) -> Report:
    def spread(rounds: Sequence[float]) -> dict[str, float]:
        return {"median": median(rounds), "least": min(rounds), "most": max(rounds)}

    parts = [f"{processor()}, {core_count()} cores. Interleaved rounds: {plan.rounds}."]
    for ranks, size in itertools.product(plan.ranks, plan.sizes or [0]):
        title = f"{ranks} ranks" + (f", {array} of {format_size(size)}" if size else "")
        parts.append(align([[title, "median", "least", "most"]] + [
            [f"  {reading.contender}: {reading.quantity} ({reading.unit})"]
            + [format_figure(value) for value in spread(rounds).values()]
            for reading, rounds in readings.items()
            if (reading.ranks, reading.size) == (ranks, size)
        ]))
    records = [asdict(key) | spread(each) | {"rounds": each} for key, each in readings.items()]
    return "\n\n".join(parts), {"readings": records}
