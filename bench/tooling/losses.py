"""Checks that every backend trains a model alike."""

import math

from .contenders import FLOOR
from .rounds import Call, Case, Losses

# Sums in another order differ by far less, and a gradient that is not averaged by far more.
_TOLERANCE = 1e-4


def _difference(ours: float, theirs: float) -> float:
    finite = math.isfinite(ours) and math.isfinite(theirs)
    return abs(ours - theirs) / abs(theirs) if finite else math.inf


def compare_losses(losses: Losses) -> tuple[list[float], list[str]]:
    """Each job's relative difference from its case's first job, and the failures among them."""
    first: dict[Case, tuple[Call, list[float]]] = {}
    differences, failures = [], []
    for case, call, values in losses:
        if call.library == FLOOR:  # It sees only one rank's batch.
            continue
        other, expected = first.setdefault(case, (call, values))
        difference = max(map(_difference, values, expected))
        if difference > _TOLERANCE:
            failures.append(f"the losses under {case.collective} differ: {call.contender} has "
                            f"{values}, and {other.contender} {expected}")
        if call != other and math.isfinite(difference):
            differences.append(difference)
    return differences, list(dict.fromkeys(failures))
