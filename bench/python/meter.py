"""Times a call by the method of harness/meter.cpp."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from statistics import fmean
from time import monotonic_ns

from rank_round import Figure, Round
from shared_barrier import SharedBarrier

Action = Callable[[], object]

_FEWEST_WARMUP_CALLS, _FEWEST_TIMED_CALLS, _MOST_CALLS = 2, 7, 20_000
# How many budgets a slow call may spend on reaching its fewest calls.
_MOST_OVERRUN = 8
_LONGEST_PLACING_NS = 60 * 10**9


def _median(samples: list[int]) -> float:
    """The mean of the middle fifth."""
    skipped = (len(samples) - 1) * 2 // 5
    return fmean(sorted(samples)[skipped:len(samples) - skipped])


def _empty_call_ns(call: Action = lambda: None) -> int:
    start = monotonic_ns()
    call()
    return monotonic_ns() - start


class Meter:
    def __init__(self, asked: Round, rank: int, pins: bool = True) -> None:
        self.rank = rank
        self._asked = asked
        self._pins = pins
        self._cores = sorted(os.sched_getaffinity(0))
        self._barrier = SharedBarrier(
            asked.directory / "barrier", rank, asked.world, asked.world > len(self._cores))
        self._clock_cost_ns = _median([_empty_call_ns() for _ in range(5000)])

    def measure(self, call: Action, prepare: Action = lambda: None) -> Figure:
        """The slowest rank's median. `prepare` runs before each call, and is not timed."""
        # Threads that the first call starts would inherit the pinning.
        self._time_ns(call, prepare)
        budget_ns = self._asked.budget_ns
        while True:
            self._await_placement()
            with self._pinned() if self._pins else nullcontext():
                self._median_ns(call, prepare, budget_ns // 4, _FEWEST_WARMUP_CALLS)
                took_ns = self._median_ns(call, prepare, budget_ns, _FEWEST_TIMED_CALLS)
            if (hop_ns := self._hop_in_range()) is not None:
                return Figure(took_ns / 1e3, hop_ns)

    def on_any_rank(self, condition: bool) -> bool:
        return bool(self._barrier.max(condition))

    @contextmanager
    def _pinned(self) -> Iterator[None]:
        os.sched_setaffinity(0, [self._cores[self.rank % len(self._cores)]])
        try:
            yield
        finally:
            os.sched_setaffinity(0, self._cores)

    def _time_ns(self, call: Action, prepare: Action) -> int:
        prepare()
        start = self._barrier.start()
        call()
        took = monotonic_ns() - start
        self._barrier.max()  # Nobody goes on to other work on a core where a call is being timed.
        return took

    def _median_ns(self, call: Action, prepare: Action, budget_ns: int, fewest: int) -> int:
        samples: list[int] = []
        start = monotonic_ns()
        while len(samples) < _MOST_CALLS:
            samples.append(self._time_ns(call, prepare))
            allowed = budget_ns * _MOST_OVERRUN if len(samples) < fewest else budget_ns
            if self._barrier.max(monotonic_ns() - start) > allowed:
                break
        return self._barrier.max(max(1, round(_median(samples) - self._clock_cost_ns)))

    def _hop_in_range(self) -> int | None:
        if min(self._asked.world, len(self._cores)) == 1:
            return 0
        with self._pinned():
            hop_ns = self._barrier.hop_ns()
        return hop_ns if self._asked.least_hop_ns <= hop_ns <= self._asked.most_hop_ns else None

    def _await_placement(self) -> None:
        start = monotonic_ns()
        while self._hop_in_range() is None:
            if self._barrier.max(monotonic_ns() - start) > _LONGEST_PLACING_NS:
                raise SystemExit("a cache line's time between the cores stays outside --hop")
            time.sleep(1e-3)
