# mypy: disable-error-code="import"
"""Draws the pictures. Each public function returns a matplotlib figure."""

import itertools
import math
from pathlib import Path
from typing import Any, Iterable, Sequence

from matplotlib import ticker
from matplotlib.figure import Figure

from .contenders import BARE
from .curves import Curve, Panel, Panels, load
from .processes import BenchError
from .units import format_size

# Okabe and Ito's palette, which colour-blind readers can tell apart. The first is uvcoll's.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_MARKERS = "os^Dv<>P"
_MODES = ("concurrent", "even_odd", "send_first")
_DANGER = "#D55E00"

Style = dict[str, Any]


def _is_bare(name: str) -> bool:
    return name.startswith(BARE)


def _styles(names: Iterable[str]) -> dict[str, Style]:
    """One look for each name in every panel, with the default uvcoll in front."""
    ordered = sorted(dict.fromkeys(names), key=lambda name: (name != "uvcoll", _is_bare(name)))
    return {
        name: {
            "color": colour,
            "marker": marker,
            "markersize": 4,
            "linewidth": 2.4 if name == "uvcoll" else 1.4,
            "linestyle": ":" if _is_bare(name) else "-",
            "zorder": 3 if name == "uvcoll" else 2,
            "label": name,
        }
        for name, colour, marker in zip(
            ordered, itertools.cycle(_COLOURS), itertools.cycle(_MARKERS)
        )
    }


def _grid(rows: int, columns: int) -> tuple[Any, Any]:
    figure = Figure(figsize=(6.0 * columns, 3.9 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _label_axes(axes: Any, title: str, label: str, sizes: Iterable[int]) -> None:
    powers = [math.log2(size) for size in sizes]
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    ticks = [2**power for power in range(low, high + 1, max(1, math.ceil((high - low) / 7)))]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [format_size(tick) for tick in ticks], fontsize=9)
    axes.set_title(title, loc="left", fontsize=11, parse_math=False)
    axes.set(xlabel="array size", ylabel=label)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _log_times(axes: Any) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())


def _legend(axes: Any) -> None:
    for text in axes.legend(frameon=False, fontsize=9, loc="upper left").get_texts():
        text.set_parse_math(False)


def _sizes(curves: dict[str, Curve]) -> list[int]:
    return sorted({size for curve in curves.values() for size in curve})


def _draw_latency(
    axes: Any, panel: Panel, curves: dict[str, Curve], styles: dict[str, Style]
) -> None:
    for name, curve in curves.items():
        sizes = sorted(curve)
        times = [curve[size].time_us for size in sizes]
        typical = [curve[size].typical_us for size in sizes]
        axes.plot(sizes, times, **styles[name])
        axes.fill_between(sizes, times, typical, color=styles[name]["color"], alpha=0.15, lw=0)
    _label_axes(axes, panel.title, "time (µs), lower is better", _sizes(curves))
    _log_times(axes)


def _draw_bandwidth(
    axes: Any, panel: Panel, curves: dict[str, Curve], styles: dict[str, Style]
) -> None:
    for name, curve in curves.items():
        sizes = sorted(curve)
        rates = [curve[size].bus_factor * size / curve[size].time_us / 1e3 for size in sizes]
        axes.plot(sizes, rates, **styles[name])
    _label_axes(axes, panel.title, "bus bandwidth (GB/s), higher is better", _sizes(curves))
    axes.set_ylim(bottom=0)


def _draw_slowdown(axes: Any, curves: dict[str, Curve], styles: dict[str, Style]) -> None:
    """Crossovers vanish on an axis that spans five decades, so divide by the fastest."""
    fastest = {
        size: min(curve[size].time_us for curve in curves.values() if size in curve)
        for size in _sizes(curves)
    }
    for name, curve in curves.items():
        sizes = sorted(curve)
        axes.plot(sizes, [curve[size].time_us / fastest[size] for size in sizes], **styles[name])
    _label_axes(axes, "against the fastest at each size", "times as slow", fastest)
    axes.set_ylim(bottom=0.95)


def _name_processors(figure: Any, panels: Panels) -> None:
    found = {point.processor for curves in panels.values() for curve in curves.values()
             for point in curve.values()}
    if names := sorted(found - {""}):
        figure.suptitle("; ".join(names), fontsize=11, parse_math=False)


def peers(panels: Panels) -> Any:
    """latency and bus bandwidth by size, from bench/compare or uvcoll bench"""
    styles = _styles(name for curves in panels.values() for name in curves)
    figure, rows = _grid(len(panels), 2)
    for (left, right), (panel, curves) in zip(rows, panels.items()):
        _draw_latency(left, panel, curves, styles)
        _draw_bandwidth(right, panel, curves, styles)
        _legend(right)  # A slow peer's latency would run through it on the left.
    _name_processors(figure, panels)
    return figure


def algorithms(panels: Panels) -> Any:
    """where uvcoll's algorithms or transports cross, from bench/compare or uvcoll bench"""
    panels = {
        panel: {name: curve for name, curve in curves.items() if name.startswith("uvcoll")}
        for panel, curves in panels.items()
    }
    styles = _styles(name for curves in panels.values() for name in curves)
    for name, style in styles.items():
        style["label"] = name.removeprefix("uvcoll").strip() or "automatic"
    figure, rows = _grid(len(panels), 2)
    for (left, right), (panel, curves) in zip(rows, panels.items()):
        _draw_latency(left, panel, curves, styles)
        _draw_slowdown(right, curves, styles)
        _legend(left)
    _name_processors(figure, panels)
    return figure


def _mark_deadlock(axes: Any, stall: dict[str, int], largest: int) -> None:
    end = largest * 1.3
    axes.axvspan(stall["size"], end, color=_DANGER, alpha=0.1, lw=0)
    axes.axvline(stall["size"], color=_DANGER, linestyle="--", linewidth=1)
    axes.set_xlim(right=end)
    axes.annotate(
        f"send_first deadlocks\nfrom chunks of {stall['chunk_bytes']:,} B",
        (stall["size"], 0),
        xycoords=axes.get_xaxis_transform(),
        xytext=(8, 10),
        textcoords="offset points",
        color=_DANGER,
        fontsize=9,
    )


def modes(paths: Sequence[Path]) -> Any:
    """the three modes with the deadlock region, from uvcoll deadlock"""
    reports = [load(path, ("deadlock",)) for path in paths]
    styles = _styles(_MODES)
    styles["even_odd"]["color"] = _COLOURS[2]
    styles["send_first"]["color"] = _DANGER
    figure, (row,) = _grid(1, len(reports))
    for axes, path, report in zip(row, paths, reports):
        sizes = [entry["size"] for entry in report["rows"]]
        if not sizes:
            raise BenchError(f"{path} holds no times by size")
        for mode in _MODES:
            done = [entry for entry in report["rows"] if not entry[mode]["deadlock"]]
            times = [entry[mode]["time_us"] for entry in done]
            axes.plot([entry["size"] for entry in done], times, **styles[mode])
        pipes = format_size(report["pipe_bytes"])
        title = f"all_reduce on a ring of {report['ranks']}, {pipes} pipes"
        _label_axes(axes, title, "time (µs), lower is better", sizes)
        _log_times(axes)
        _legend(axes)
        if report["first_stall"]:
            _mark_deadlock(axes, report["first_stall"], max(sizes))
    return figure
