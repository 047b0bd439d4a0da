"""Real programs give Gloo's losses, under each launcher."""

import contextlib
import functools
import json
import os
import sys
import time
import unittest

import pytest
import torch
import torch.distributed as dist
import training
from support import BIN, HANG, SOURCE, free_address, run, torch_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook

sys.path.append(str(SOURCE / "tests/cluster"))
from hosts import Cluster  # noqa: E402

PROGRAM = (training.__file__, "uvcoll")
TORCHRUN = (sys.executable, "-m", "torch.distributed.run")


@functools.cache
def losses(backend, world):
    return torch_ranks(world, lambda _: {kind: training.losses(kind) for kind in training.KINDS},
                       backend)


def check(found, wanted):
    assert found.keys() == wanted.keys()
    for kind in wanted:
        assert found[kind] == pytest.approx(wanted[kind], rel=1e-5), kind
        assert found[kind][-1] < found[kind][0], kind


def check_output(output):
    line, = (line for line in output.splitlines() if line.startswith('{"ddp"'))
    check(json.loads(line), losses("gloo", 2)[0])


def free_port():
    return free_address().split(":")[1]


@pytest.mark.parametrize("world", [2, 3])
def test_every_kind_of_parallelism(world):
    for found, wanted in zip(losses("uvcoll", world), losses("gloo", world)):
        check(found, wanted)


def test_a_hook_that_posts_from_callbacks_keeps_its_buckets_apart(capfd):
    def weights(rank):
        torch.manual_seed(0)
        layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(8)))
        model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.01)
        model.register_comm_hook(PowerSGDState(None, start_powerSGD_iter=2), powerSGD_hook)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(8):
            optimizer.zero_grad()
            time.sleep(0.01 * (step % 2 == rank))
            model(torch.full((4, 64), 1.0 + rank)).square().mean().backward()
            optimizer.step()
        return nn.utils.parameters_to_vector(layers.parameters()).tolist()

    runs = [torch_ranks(2, weights) for _ in range(2)]
    assert runs[0][0] == runs[0][1] == runs[1][0] == runs[1][1]
    assert capfd.readouterr().err == ""


def test_a_hook_whose_chain_passes_through_another_group():
    def gradients(_):
        def total(tensor, group=None):
            return dist.all_reduce(tensor, group=group, async_op=True).get_future()

        def hook(_, bucket):
            result, x = torch.futures.Future(), bucket.buffer()
            total(x).then(lambda _: total(x, other).then(
                lambda _: total(x).then(lambda _: result.set_result(x))))
            return result

        other = dist.new_group()
        layers = nn.Sequential(*(nn.Linear(8, 8, bias=False) for _ in range(4)))
        for number, layer in enumerate(layers):
            nn.init.constant_(layer.weight, 2**number)
        layers(torch.ones(8)).sum().backward()
        wanted = [8 * layer.weight.grad for layer in layers]
        model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.0001)
        model.register_comm_hook(None, hook)
        for _ in range(20):
            model.zero_grad()
            model(torch.ones(8)).sum().backward()
            torch.testing.assert_close([layer.weight.grad for layer in layers], wanted)

    torch_ranks(2, gradients)


def test_buckets_in_shared_memory(monkeypatch):
    monkeypatch.setenv("DDP_DISABLE_COMM_MEM", "0")
    assert torch_ranks(2, lambda _: training.losses("zero")) == [
        found["zero"] for found in losses("uvcoll", 2)]


def test_uvcoll_run():
    check_output(run(BIN / "uvcoll", "run", "-n", 2, "--", sys.executable, *PROGRAM)[0])


def test_mp_spawn():
    master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    check_output(run(sys.executable, *PROGRAM, "--spawn", 2, env=master)[0])


def test_torchrun_with_a_restart():
    check_output(run(*TORCHRUN, "--nproc-per-node=2", "--max-restarts=1", "--master-addr=127.0.0.1",
                     f"--master-port={free_port()}", *PROGRAM, "--die-once")[0])


def test_torchrun_on_two_hosts():
    try:
        cluster = Cluster()
    except unittest.SkipTest as reason:
        if os.environ.get("CI"):
            raise AssertionError(reason) from None
        raise
    with contextlib.closing(cluster):
        hosts = [cluster.add_host() for _ in range(2)]
        agents = [host.start(*TORCHRUN, "--nnodes=2", f"--node-rank={host.number}",
                             "--master-addr=node0", *PROGRAM) for host in hosts]
        outputs = [agent.communicate(timeout=HANG)[0] for agent in agents]
        assert [agent.returncode for agent in agents] == [0, 0], outputs
        check_output(outputs[0])
        assert hosts[1].bytes_received("eth0") > 100_000
