# mypy: disable-error-code="import"
"""Draws traced calls side by side: a row for each rank, with its sends, receives and waits."""

from typing import Any, Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .traces import Span, TracedCall
from .units import format_figure

_DANGER = "#B33C00"
_BAR = 0.56
# By the name in the trace: the legend's words, and the colour.
_ACTIVITIES = {
    "send": ("sending", "#E69F00"),
    "wait to send": ("waiting to send: the pipe is full", "#FBE3B8"),
    "receive": ("receiving", "#0072B2"),
    "wait to receive": ("waiting to receive: the pipe is empty", "#C6E0F2"),
}
_RULES = {
    "concurrent": "Every rank sends and receives at once.",
    "even_odd": "Even ranks send first; odd ranks receive first.",
    "send_first": "Every rank sends first, so nobody empties a pipe.",
}


def _draw_rank(axes: Any, rank: int, call: Span, origin_us: float) -> None:
    for number, step in enumerate(call.children):
        for span in step.children:
            extent = (span.start_us - origin_us, span.end_us - span.start_us)
            axes.broken_barh([extent], (rank - _BAR / 2, _BAR), color=_ACTIVITIES[span.name][1],
                             linewidth=0)
        if number != 0:
            axes.vlines(step.start_us - origin_us, rank - _BAR * 0.65, rank + _BAR * 0.65, "black")


def _explain_stall(axes: Any, rank: int, call: Span, limit_us: float) -> None:
    waits = [span for step in call.children for span in step.children if span.category == "wait"]
    if waits:
        need = "read" if waits[-1].name == "wait to send" else "write"
        words = f"waits for rank {waits[-1].details['rank']} to {need}, forever →"
        axes.text(limit_us * 0.98, rank, words, ha="right", va="center",
                  color=_DANGER, fontsize=10)


def _draw_call(axes: Any, call: TracedCall, limit_us: float) -> None:
    for rank, own in call.by_rank.items():
        _draw_rank(axes, rank, own, call.start_us)
        if call.deadlocked:
            _explain_stall(axes, rank, own, limit_us)
    outcome = "deadlock" if call.deadlocked else f"{format_figure(call.duration_us)} µs"
    axes.set_title(f"{call.mode}: {outcome}", loc="left", fontweight="bold", pad=22,
                   color=_DANGER if call.deadlocked else "black")
    axes.text(0, 1.03, _RULES.get(call.mode, ""), transform=axes.transAxes, fontsize=10)
    label = "microseconds"
    if call.duration_us > limit_us:
        label += f" (clipped; reported after {format_figure(call.duration_us / 1e3)} ms)"
    axes.set(xlim=(0, limit_us), xlabel=label)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(calls: Sequence[TracedCall], title: str) -> Figure:
    """All on one scale, which deadlocks do not stretch."""
    finished = [call for call in calls if not call.deadlocked] or calls
    limit_us = 1.03 * max(call.duration_us for call in finished)
    ranks = sorted({rank for call in calls for rank in call.by_rank})
    figure = Figure(figsize=(max(4.4 * len(calls), 11), 2.2 + 0.65 * len(ranks)),
                    layout="constrained")
    panels = figure.subplots(1, len(calls), sharey=True, squeeze=False)[0]
    for axes, call in zip(panels, calls):
        _draw_call(axes, call, limit_us)
    panels[0].set_yticks(ranks, [f"rank {rank}" for rank in ranks])
    panels[0].set_ylim(ranks[-1] + 0.5, ranks[0] - 0.5)

    handles: list[Any] = [Patch(color=colour, label=text) for text, colour in _ACTIVITIES.values()]
    handles.append(Line2D([], [], color="black", marker="|", markersize=12, linestyle="",
                          label="next step"))
    figure.legend(handles=handles, loc="lower center", ncol=len(handles), frameon=False)
    margin = 0.45 / figure.get_figheight()  # For the legend below and the title above.
    figure.get_layout_engine().set(rect=(0, margin, 1, 1 - 2 * margin), wspace=0.06)
    figure.text(0.5, 0.98, title, ha="center", va="top", fontsize=12)
    return figure
