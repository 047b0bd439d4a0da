"""Keeps ranks in step through a shared file, as harness/shared_barrier.hpp does."""

import mmap
import os
from pathlib import Path
from time import monotonic_ns

# A rank's slot has two words for its values, and further on a line for timing hops.
_SLOT_WORDS, _BALL = 32, 16
# Python has no fences, so one word holds both a value and the low bits of its turn.
_TURN_BITS = 2
_TURN_MASK = (1 << _TURN_BITS) - 1
_TIME_TO_LEAVE_NS = 5_000
_HOP_BATCHES, _HOPS = 8, 64


class SharedBarrier:
    """No contender's own barrier or reduction has a part in its measurement."""

    def __init__(self, file: Path, rank: int, world: int, oversubscribed: bool) -> None:
        size = world * _SLOT_WORDS * 8
        with file.open("a+b") as opened:
            opened.truncate(size)
            self._words = memoryview(mmap.mmap(opened.fileno(), size)).cast("Q")
        self._rank = rank
        self._oversubscribed = oversubscribed
        self._turn = 0
        self._hops = 0

    def max(self, value: int = 0) -> int:
        """Waits for every rank, and returns the largest of their values, which are not negative."""
        words = self._words
        self._turn += 1
        # A rank can be one turn ahead of a reader, so turns alternate between two words.
        side, turn = self._turn % 2, self._turn & _TURN_MASK
        words[self._rank * _SLOT_WORDS + side] = value << _TURN_BITS | turn
        for index in range(side, len(words), _SLOT_WORDS):
            while words[index] & _TURN_MASK != turn:
                os.sched_yield()  # Another rank, or a library's thread, may need this core.
            value = max(value, words[index] >> _TURN_BITS)
        return value

    def start(self) -> int:
        """Lets all ranks go at one instant, and returns it."""
        last_arrival = self.max(monotonic_ns())
        # On a shared core a rank starts late, and that wait is part of the collective's time.
        if self._oversubscribed:
            return last_arrival
        due = last_arrival + _TIME_TO_LEAVE_NS
        while (now := monotonic_ns()) < due:
            pass
        return now

    def hop_ns(self) -> int:
        """About how long a cache line takes between ranks 0 and 1, whose cores must differ."""
        if self._rank >= 2:
            return self.max()
        hop = min(self._rally_ns() for _ in range(_HOP_BATCHES)) // _HOPS
        return self.max(max(1, hop - self._own_cost_ns()))

    def _rally_ns(self) -> int:
        words, first = self._words, self._hops + self._rank
        self._hops += _HOPS
        start = monotonic_ns()
        for mine in range(first, first + _HOPS, 2):
            while words[_BALL] != mine:
                pass
            words[_BALL] = mine + 1
        return monotonic_ns() - start

    @staticmethod
    def _own_cost_ns() -> int:
        """The interpreter's part of a hop: the same loop, with no partner."""
        words = memoryview(bytearray(8)).cast("Q")
        count = _HOP_BATCHES * _HOPS
        start = monotonic_ns()
        for mine in range(count):
            while words[0] != mine:
                pass
            words[0] = mine + 1
        return (monotonic_ns() - start) // count
