"""Trains a small model as each kind of parallelism has it. As a program, it is any launcher's rank.

    training.py BACKEND [--spawn WORLD] [--die-once]
"""

import argparse
import json
import os
import sys

import torch
import torch.distributed as dist
import uvcoll.torch  # noqa: F401
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel


def mesh():
    return dist.init_device_mesh("cpu", (dist.get_world_size(),))


def adam(model):
    return model, torch.optim.Adam(model.parameters(), lr=0.01)


def ddp(model):
    return adam(DistributedDataParallel(model, bucket_cap_mb=0.002))


def zero(model):
    model = DistributedDataParallel(model)
    return model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.01)


def fsdp(model):
    shared = mesh()
    for module in (model[1], model[3], model):
        fully_shard(module, mesh=shared)
    return adam(model)


def tensor_parallel(model):
    plan = {"1": ColwiseParallel(), "3": RowwiseParallel()}
    return adam(parallelize_module(model, mesh(), plan))


def sparse_gradients(model):
    model[0].sparse = True
    model = DistributedDataParallel(model)
    return model, torch.optim.SGD(model.parameters(), lr=0.5)


def power_sgd(model):
    """Its hook waits for calls inside the callbacks of others."""
    model = DistributedDataParallel(model)
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return adam(model)


KINDS = {kind.__name__: kind
         for kind in (ddp, zero, fsdp, tensor_parallel, sparse_gradients, power_sgd)}


def losses(kind):
    torch.manual_seed(0)
    model, optimizer = KINDS[kind](nn.Sequential(
        nn.Embedding(20, 16), nn.Linear(16, 24), nn.Tanh(), nn.Linear(24, 5)))
    torch.manual_seed(1 if kind == "tensor_parallel" else 1 + dist.get_rank())
    words, found = torch.randint(20, (8,)), []
    for _ in range(6):
        loss = nn.functional.cross_entropy(model(words), words % 5)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        found.append(loss.item())
    return found


def be_rank(rank, arguments):
    if arguments.spawn:
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(arguments.spawn))
    dist.init_process_group(arguments.backend)
    dist.barrier()
    if arguments.die_once and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and dist.get_rank():
        os._exit(1)
    found = {kind: losses(kind) for kind in KINDS}
    if dist.get_rank() == 0:
        sys.stdout.write(json.dumps(found) + "\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("backend")
    parser.add_argument("--spawn", type=int)
    parser.add_argument("--die-once", action="store_true")
    given = parser.parse_args()
    if given.spawn:
        torch.multiprocessing.spawn(be_rank, (given,), given.spawn)
    else:
        be_rank(None, given)
