"""torch.distributed.all_reduce, on either backend."""

import torch
import torch.distributed as dist
from meter import Meter
from rank_round import Round
from sums import Sum
from torch_ranks import run_ranks


def _empty(count: int, shared_memory: bool) -> torch.Tensor:
    if not shared_memory:
        return torch.empty(count, dtype=torch.float32)
    import uvcoll.torch

    return uvcoll.torch.empty((count,), dtype=torch.float32)


def _time_call(work: Sum, shared_memory: bool) -> None:
    source, tensor = torch.from_numpy(work.input), _empty(work.count, shared_memory)
    # PyTorch does the rewriting, so that its compute threads are as awake as in a program.
    work.time("all_reduce", lambda: dist.all_reduce(tensor), lambda: tensor.copy_(source),
              tensor.numpy)


def run(asked: Round, meter: Meter) -> None:
    for size in asked.sizes:
        _time_call(Sum(meter, asked.world, size), asked.shared_memory)


if __name__ == "__main__":
    run_ranks(run)
