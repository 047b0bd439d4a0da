"""Going on without a rank, with NumPy and with PyTorch."""

import asyncio
import contextlib
import os
import signal

import numpy as np
import pytest
import torch
import torch.distributed as dist
import uvcoll
from support import BIN, program, run, torch_ranks


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("progress", ["thread", "caller"])
def test_survivors_regroup_and_post_the_same_input_again(progress):
    def work(comm):
        x, total = np.full(1000, comm.origin + 1.0), np.empty(1000)
        with comm:  # Its end must not raise the old group's error.
            comm.barrier().wait()
            if comm.rank == 0:
                die()
            with pytest.raises(uvcoll.PeerError, match="rank 0 was killed"):
                comm.all_reduce(x, out=total).result()
            left = comm.regroup().result()
            with pytest.raises(uvcoll.UsageError, match="already"):
                comm.regroup()
        left.all_reduce(x, out=total).result()
        return left.origin, left.rank, left.world, left.is_replacement, total[-1]

    assert uvcoll.spawn(3, work, survive=True, progress=progress) == [
        (1, 0, 2, False, 5), (2, 1, 2, False, 5)]


def test_a_coroutine_awaits_the_new_group():
    async def work(comm):
        if comm.rank == 1:
            raise ValueError("lost")
        with pytest.raises(uvcoll.PeerError, match="ValueError"):
            await comm.barrier()
        comm = await asyncio.wait_for(comm.regroup(), None)
        return (await comm.all_gather([comm.origin])).tolist()

    assert uvcoll.spawn(3, work, survive=True) == [[0, 2]] * 2


@pytest.mark.parametrize("survive", [False, True])
def test_a_forked_childs_own_error_passes_through_a_with_block(survive):
    _, errors = run(*program(f"""
        import os, uvcoll

        with uvcoll.init(survive={survive}):
            if os.fork() == 0:
                raise KeyError("the child's")
            os.wait()
        """))
    assert errors.endswith("""KeyError: "the child's"\n""")


def test_regroup_needs_survive():
    with pytest.raises(uvcoll.UsageError, match="UVCOLL_SURVIVE"):
        uvcoll.init().regroup()


def test_the_retry_loop_gives_up_on_failures_that_cost_no_rank():
    tries = []

    def attempt(comm):
        tries.append(comm.world)
        comm.abort("always")
        comm.barrier().result()

    with pytest.raises(uvcoll.PeerError, match="always"):
        uvcoll.retry_on_loss(uvcoll.init(survive=True), attempt)
    assert tries == [1] * 4


def test_a_replacement_takes_the_lost_ranks_place():
    launcher = BIN / "uvcoll", "run", "-n", 3, "--survive", "--replace", 1, "--"
    output, errors = run(*launcher, *program("""
        import os, uvcoll

        def attempt(comm):
            if comm.origin == 1 and not comm.is_replacement:
                os._exit(3)
            return comm.all_gather([comm.is_replacement]).result().tolist()

        print(uvcoll.retry_on_loss(uvcoll.init(), attempt))
        """))
    assert output == "[False, True, False]\n" * 3
    assert "lost rank 1, which exited with status 3, and replaced it" in errors


def test_a_rank_with_no_majority_gets_its_error_once():
    _, errors = run(*program("""
        import os, socket, uvcoll

        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        rank = int(os.fork() == 0)
        end = (ours, theirs)[rank]

        def exchange(mine):
            end.send(mine.encode())
            return [mine, end.recv(1024).decode()][::1 - 2 * rank]

        comm = uvcoll.connect(rank, 2, exchange, survive=True)
        comm.barrier().wait()
        if rank == 1:
            os._exit(0)
        comm.barrier().wait()
        try:
            comm.regroup().result()
        except uvcoll.Error as error:
            raise SystemExit(error)
        """), status=1)
    assert errors.startswith("regroup: rank 0 found no majority") and errors.count("\n") == 1


needs_shrink_group = pytest.mark.skipif(not hasattr(dist, "shrink_group"),
                                        reason="PyTorch has it from 2.10 on")


def sum_of_ranks(own):
    x = torch.tensor([own])
    dist.all_reduce(x)
    return dist.get_rank(), dist.get_world_size(), x.item()


@needs_shrink_group
def test_shrink_group_after_a_death(monkeypatch):
    def rank(own):
        if own == 0:
            dist.recv(torch.empty(1), 1), dist.recv(torch.empty(1), 2), dist.recv(torch.empty(1), 3)
            die()
        with pytest.raises(uvcoll.PeerError) as lost:
            dist.send(torch.empty(1), 0)
            dist.barrier()
        dist.shrink_group([lost.value.rank], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        return sum_of_ranks(own)

    monkeypatch.setenv("UVCOLL_SURVIVE", "1")
    assert torch_ranks(4, rank, dying=[0])[1:] == [(0, 3, 6), (1, 3, 6), (2, 3, 6)]


@needs_shrink_group
def test_shrink_group_does_not_wait_for_a_live_rank_that_it_excludes(monkeypatch):
    def rank(own):
        if own == 1:
            os.read(shrunk, 1)
            return None
        dist.shrink_group([1])
        os.write(has_shrunk, b"x")
        return sum_of_ranks(own)

    shrunk, has_shrunk = os.pipe()
    monkeypatch.setenv("UVCOLL_SURVIVE", "1")
    assert torch_ranks(3, rank) == [(0, 2, 2), None, (1, 2, 2)]
    os.close(shrunk), os.close(has_shrunk)


@needs_shrink_group
def test_shrink_group_refuses_a_list_that_lacks_a_lost_rank(monkeypatch):
    def rank(own):
        with contextlib.suppress(uvcoll.PeerError):
            dist.barrier()  # So that all have their groups.
        if own >= 3:
            die()
        with pytest.raises(uvcoll.MismatchError, match="keep ranks 0, 1, 2, 3, but .* 0, 1, 2;"):
            dist.shrink_group([4])

    monkeypatch.setenv("UVCOLL_SURVIVE", "1")
    torch_ranks(5, rank, dying=[3, 4])
