"""A training step under DDP and FSDP2, on either backend."""

import torch
from meter import Meter
from rank_round import Round, print_figure
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch_ranks import run_ranks

_LAYERS, _WIDTH, _BATCH = 8, 512, 16
_COMPARED_STEPS = 4


def _model(wrapper: str, world: int) -> nn.Module:
    torch.manual_seed(0)
    layers = [nn.Linear(_WIDTH, _WIDTH) for _ in range(_LAYERS)]
    for layer in layers:
        # By default the signal fades, and the loss would hardly show a wrong gradient.
        nn.init.kaiming_uniform_(layer.weight)
    model = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])
    if wrapper == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    mesh = init_device_mesh("cpu", (world,))
    for module in (*layers, model):
        fully_shard(module, mesh=mesh)
    return model


def _time_step(wrapper: str, world: int, meter: Meter) -> None:
    model = _model(wrapper, world)
    # Unlike Adam, it tells a sum of gradients from their mean.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(1 + meter.rank)
    inputs, targets = torch.randn(2, _BATCH, _WIDTH)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    losses = [step().item() for _ in range(_COMPARED_STEPS)]
    figure = meter.measure(step)
    if meter.rank == 0:
        print_figure(wrapper, "step", figure, losses=losses)


def run(asked: Round, meter: Meter) -> None:
    for wrapper in asked.collectives:
        # Only DDP takes its buffers from the backend.
        if wrapper == "ddp" or not asked.shared_memory:
            _time_step(wrapper, asked.world, meter)


if __name__ == "__main__":
    run_ranks(run)
