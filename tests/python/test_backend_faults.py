"""The backend when ranks differ, are late or die, and as groups and processes come and go."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import uvcoll
from support import HANG, eventually, interrupt_soon, launch, resources, torch_ranks
from torch.nn.parallel import DistributedDataParallel


def file_store(directory, world=2):
    return dist.FileStore(str(directory / "store"), world)


def test_a_mismatch_names_both_calls():
    def rank(own):
        with pytest.raises(uvcoll.MismatchError) as differ:
            dist.all_reduce(torch.ones(2 + own))
        return str(differ.value).splitlines()[1:]

    assert torch_ranks(2, rank) == [["  rank 0: all_reduce(2 float32, sum)",
                                     "  rank 1: all_reduce(3 float32, sum)"]] * 2


def test_a_dead_rank_is_named_through_wait_and_get_future():
    def rank(own):
        dist.barrier()
        if own == 1:
            dist.recv(torch.empty(1), 0), dist.recv(torch.empty(1), 2)
            os.kill(os.getpid(), signal.SIGKILL)
        works = [dist.all_reduce(torch.ones(9), async_op=True) for _ in range(2)]
        future = works[0].get_future()
        dist.isend(torch.empty(1), 1)
        for wait in (future.wait, works[0].wait, works[1].wait, works[1].get_future().wait):
            with pytest.raises(uvcoll.PeerError, match="rank 1") as lost:
                wait()
            assert lost.value.rank == 1

    torch_ranks(3, rank, dying=[1])


def test_a_subgroups_error_gives_the_global_ranks():
    def rank(own):
        pair = dist.new_group([1, 2])
        if own == 2:
            dist.recv(torch.empty(1), 1, pair)
            os.kill(os.getpid(), signal.SIGKILL)
        if own == 1:
            dist.send(torch.empty(1), 2, pair)
            with pytest.raises(uvcoll.PeerError, match="are 1, 2. .* global rank 2") as lost:
                dist.barrier(pair)
            assert lost.value.rank == 2

    torch_ranks(3, rank, dying=[2])


def test_a_rank_dies_during_the_backward_pass():
    def rank(own):
        model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(4)))
        parallel = DistributedDataParallel(model, bucket_cap_mb=0.01)
        for _ in range(2):
            parallel(torch.ones(2, 64)).sum().backward()
        if own == 2:
            model[1].weight.register_hook(lambda _: os.kill(os.getpid(), signal.SIGKILL))
        with pytest.raises(RuntimeError, match="rank 2 "):
            parallel(torch.ones(2, 64)).sum().backward()

    torch_ranks(3, rank, dying=[2])


@pytest.mark.parametrize("call", [
    lambda: dist.all_reduce(torch.ones(1), group=short),
    lambda: dist.recv(torch.ones(1), group=short),
])
def test_a_groups_timeout_fails_only_that_group(call):
    def rank(own):
        global short
        short = dist.new_group()
        short.set_timeout(timedelta(milliseconds=200))
        if own == 0:
            with pytest.raises(uvcoll.TimeoutError, match="200 ms"):
                call()
        dist.barrier()

    torch_ranks(2, rank)


def test_the_timeouts_of_one_call_and_of_one_wait():
    def rank(own):
        other = dist.new_group()
        if own == 0:
            work = dist.barrier(async_op=True)
            with pytest.raises(TimeoutError, match="goes on"):
                work.wait(timedelta(milliseconds=20))
            options = dist.BarrierOptions()
            options.timeout = timedelta(milliseconds=100)
            with pytest.raises(uvcoll.TimeoutError, match="100 ms"):
                other.barrier(options).wait()
            dist.send(torch.empty(1), 1)
            assert work.wait()
        else:
            dist.recv(torch.empty(1), 0)
            dist.barrier()

    torch_ranks(2, rank)


def test_joining_names_the_ranks_that_did_not_come(tmp_path):
    def rank(own):
        with pytest.raises(uvcoll.TimeoutError, match="ranks 2, 3 did not join .* 1500 ms"):
            dist.init_process_group("uvcoll", store=file_store(tmp_path, 4), rank=own, world_size=4,
                                    timeout=timedelta(seconds=1.5))

    torch_ranks(2, rank, backend=None)


@pytest.mark.parametrize("all_ranks, names", [(False, "Rank 2"), (True, "Ranks 2, 3")])
def test_monitored_barrier_tells_everyone_who_is_missing(all_ranks, names):
    def rank(own):
        other = dist.new_group()
        dist.monitored_barrier()
        with pytest.raises(uvcoll.Error, match=f"{names} failed to pass monitoredBarrier in 1000"):
            if own < 2:
                dist.monitored_barrier(timeout=timedelta(seconds=1), wait_all_ranks=all_ranks)
            else:
                dist.barrier()
        dist.barrier(other)

    torch_ranks(4, rank)


def test_abort_and_init_again(tmp_path):
    def rank(own):
        store = file_store(tmp_path)
        dist.init_process_group("uvcoll", store=store, rank=own, world_size=2)
        work = dist.irecv(torch.empty(1), 1 - own)
        if own == 1:
            dist.recv(torch.empty(1), 0, tag=1)
            dist.distributed_c10d._abort_process_group()
        else:
            dist.isend(torch.empty(1), 1, tag=1)
        with pytest.raises(uvcoll.PeerError, match="rank 1 aborted"):
            work.wait()
        if own == 0:
            dist.destroy_process_group()
        dist.init_process_group("uvcoll", store=store, rank=own, world_size=2)
        dist.barrier()

    torch_ranks(2, rank, backend=None)


def test_descriptors_and_threads_return_to_the_start(tmp_path):
    def total(group=None):
        x = torch.ones(1)
        return dist.all_reduce(x, group=group, async_op=True).get_future().wait()[0].item()

    def rank(own):
        store = file_store(tmp_path)
        for turn in range(21):
            dist.init_process_group("uvcoll", store=store, rank=own, world_size=2)
            for _ in range(200 if turn == 20 else 0):
                group = dist.new_group()
                assert total(group) == 2
                dist.destroy_process_group(group)
            assert total() == 2
            dist.destroy_process_group()
            if turn == 0:
                time.sleep(0.1)
                start = resources()
        eventually(lambda: resources() == start)

    torch_ranks(2, rank, backend=None)


def test_a_store_with_the_keys_of_an_attempt_that_broke_off(tmp_path):
    def rank(own):
        store = file_store(tmp_path)
        for lonely in range(2):
            if own == lonely:
                with pytest.raises(TimeoutError):
                    dist.init_process_group("uvcoll", store=store, rank=own, world_size=2,
                                            timeout=timedelta(milliseconds=30))
                dist.distributed_c10d._world.group_count = 0
                store.set(f"gave up {own}", "")
            store.wait([f"gave up {lonely}"], timedelta(seconds=HANG))
        dist.init_process_group("uvcoll", store=store, rank=own, world_size=2)
        dist.barrier()

    torch_ranks(2, rank, backend=None)


def test_ctrl_c_ends_a_receive_that_has_no_sender():
    def rank(own):
        x = torch.full((1,), own)
        for wait in (lambda: dist.recv(x, 1), lambda: dist.recv(x), lambda: dist.new_group()):
            if own == 0:
                interrupt_soon()
                with pytest.raises(KeyboardInterrupt):
                    wait()
        dist.barrier()
        dist.send(x, 0) if own else dist.recv(x, 1)
        return x.item()

    assert torch_ranks(2, rank) == [1, 1]


def test_a_data_loader_forks_during_a_call():
    def rank(own):
        x = torch.ones(1_000_000)
        if own == 0:
            dist.all_reduce(torch.ones(5), async_op=True)
            future = dist.all_reduce(x, async_op=True).get_future()
            loader = torch.utils.data.DataLoader(range(8), num_workers=2,
                                                 multiprocessing_context="fork")
            assert sum(loader) == 28
            dist.send(x[:1].clone(), 1)
            future.wait()
        else:
            dist.recv(torch.empty(1), 0)
            dist.all_reduce(torch.ones(5))
            dist.all_reduce(x)
        return x.unique().tolist()

    assert torch_ranks(2, rank) == [[2], [2]]


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_a_rank_may_end_in_any_way_after_destroy(transport, monkeypatch):
    def rank(own):
        first = torch.tensor([os.getpid()])
        dist.broadcast(first, 0)
        x = torch.full((1000,), own)
        if own == 0:
            for _ in range(150):
                dist.send(x + 7, 1)
            dist.destroy_process_group()
            os.kill(os.getpid(), signal.SIGKILL)
        status = Path(f"/proc/{first.item()}/status")
        give_up = time.monotonic() + 1  # What does not fit a link keeps the sender there.
        eventually(lambda: "zombie" in status.read_text() or time.monotonic() > give_up)
        if own == 1:
            for _ in range(150):
                dist.recv(x.zero_(), 0)
                assert x.unique() == 7
            dist.send(x, 2)
        elif own == 2:
            dist.recv(x, 1)
            eventually(lambda: "zombie" in status.read_text())
            with pytest.raises(uvcoll.PeerError, match="rank 0 (has )?left"):
                dist.recv(x.clone(), 0)
        return x[0].item()

    monkeypatch.setenv("UVCOLL_TRANSPORT", transport)
    assert torch_ranks(3, rank, dying=[0]) == [None, 7, 7]


def test_an_exit_with_dropped_calls_and_no_destroy():
    output, errors = launch(2, """
        import time, torch, torch.distributed as dist, uvcoll.torch
        dist.init_process_group("uvcoll")
        x = torch.ones(1_000_000)
        if dist.get_rank() == 0:
            dist.irecv(torch.ones(1), 1)
            dist.all_reduce(x, async_op=True).get_future().then(lambda done: done.value())
            dist.all_reduce(torch.ones(5), async_op=True)
        else:
            time.sleep(1)
            dist.all_reduce(x)
            dist.all_reduce(x[:5])
            print(x[0].item(), x[5].item())
    """)
    assert (output, errors) == ("3.0 2.0\n", "")
