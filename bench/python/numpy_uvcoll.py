"""uvcoll's all-reduce of NumPy arrays, under `uvcoll run`."""

import numpy as np
import uvcoll
from meter import Meter
from rank_round import parse_round
from sums import Sum


def time_calls(comm: uvcoll.Comm, work: Sum, shared_memory: bool) -> None:
    empty = comm.memory().empty if shared_memory else np.empty
    source, target = empty(work.count, np.float32), empty(work.count, np.float32)
    target.fill(np.nan)
    latest = target

    def rewrite() -> None:
        np.copyto(source, work.input)

    def into_new_array() -> None:
        nonlocal latest
        latest = comm.all_reduce(source).result()  # Frees the one before, as a user's loop does.

    work.time("all_reduce(x, out=y)", lambda: comm.all_reduce(source, out=target).result(),
              rewrite, lambda: target)
    if not shared_memory:
        work.time("all_reduce(x)", into_new_array, rewrite, lambda: latest)


def main() -> None:
    asked = parse_round()
    comm = uvcoll.init()
    meter = Meter(asked, comm.rank)
    for size in asked.sizes:
        time_calls(comm, Sum(meter, comm.world, size), asked.shared_memory)
    comm.close().result()


if __name__ == "__main__":
    main()
