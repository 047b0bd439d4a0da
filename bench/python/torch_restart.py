"""One rank of torchrun's job in bench/recovery. It does what jobs/recovery.hpp does."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist


def _report(first: float, second: float) -> None:
    os.write(1, f"value {first} {second}\n".encode())


def _sum_ones() -> int:
    total = torch.ones(1, dtype=torch.int64)
    dist.all_reduce(total)
    return int(total)


def main() -> None:
    signal.alarm(int(sys.argv[2]))
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    # torchrun's store outlives an attempt, and still holds the addresses of the dead ranks.
    store, rank, world = next(dist.rendezvous("env://"))  # type: ignore[attr-defined]
    store = dist.PrefixStore(attempt, store)  # type: ignore[attr-defined]
    dist.init_process_group("gloo", store=store, rank=rank, world_size=world)
    world = _sum_ones()
    finished = time.monotonic()
    if attempt == "0":
        _report(rank, os.getpid())
        try:
            while True:
                _sum_ones()
        except RuntimeError:
            os._exit(1)  # Unloading PyTorch would hold up the restart.
    _sum_ones()
    _report(world, finished)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
