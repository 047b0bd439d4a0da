"""The data of an all-reduce, and the timing and check of one call on it."""

import numpy as np
from meter import Action, Meter
from numpy.typing import NDArray
from rank_round import print_figure

Floats = NDArray[np.float32]


class Sum:
    """Small whole numbers, whose sum is exact in any order."""

    def __init__(self, meter: Meter, world: int, size: int) -> None:
        self._meter, self._world, self._size = meter, world, size
        self.count = max(size // 4, 1)
        # A prime period, so that a misplaced piece shows.
        pattern = np.resize(np.arange(1, 252, dtype=np.float32), self.count)
        self.input: Floats = pattern + np.float32(meter.rank)
        self._expected = pattern * np.float32(world) + np.float32(sum(range(world)))

    def time(self, name: str, call: Action, rewrite: Action, result: Action) -> None:
        figure = self._meter.measure(call, rewrite)
        if self._meter.on_any_rank(not np.array_equal(np.asarray(result()), self._expected)):
            raise SystemExit(f"{name} gave a wrong result for {self.input.nbytes} bytes")
        if self._meter.rank == 0:
            print_figure("all_reduce", name, figure, size=self._size, bytes=self.input.nbytes,
                         bus_factor=2 * (self._world - 1) / self._world)
