"""Futures with threads, asyncio, signals and the interpreter's exit."""

import asyncio
import contextlib
import gc
import multiprocessing
import os
import subprocess
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import uvcoll
from support import HANG, eventually, free_address, interrupt_soon, launch, program, resources, run


@pytest.fixture
def pair():
    """Two ranks in this process."""
    texts, both = [None, None], threading.Barrier(2)

    def join(rank):
        def exchange(mine):
            texts[rank] = mine
            both.wait(HANG)
            everyones = list(texts)
            both.wait(HANG)
            return everyones
        return uvcoll.connect(rank, 2, exchange)

    with ThreadPoolExecutor() as threads:
        comms = list(threads.map(join, range(2)))
    yield comms
    for future in [comm.close() for comm in comms]:
        assert future.wait(HANG)


def test_a_wait_that_runs_out_leaves_the_call_going(pair):
    future = pair[0].all_reduce(np.ones(2))
    assert not future.done() and not future.wait(0.07) and not future.cancel()
    for limit in (0, 0.01):
        with pytest.raises(TimeoutError, match="goes on") as late:
            future.result(limit)
        assert isinstance(late.value, uvcoll.TimeoutError)
    pair[1].all_reduce(np.ones(2))
    assert future.result(timeout=HANG).tolist() == [2, 2]
    assert future.done() and future.result() is future.result()


def test_many_threads_wait_for_one_future(pair):
    future = pair[0].recv(1)
    with ThreadPoolExecutor(4) as threads:
        waits = [threads.submit(future.result) for _ in range(4)]
        time.sleep(0.1)  # Only the GIL's release lets this thread go on.
        pair[1].send([1, 2], 0)
        assert all(wait.result() is future.result() for wait in waits)


def test_cancel(pair):
    future, told = pair[0].recv(1), threading.Event()
    future.add_done_callback(lambda _: told.set())
    assert future.cancel() and told.wait(HANG)
    with pytest.raises(uvcoll.CancelledError):
        future.result()
    pair[1].send(5, 0)
    assert pair[0].recv(1).result() == 5


def test_a_receive_that_was_given_up_takes_no_message(pair):
    with pytest.raises(TimeoutError):
        pair[0].recv(1).result(0.01)
    pair[1].send(5, 0)
    assert pair[0].recv(1).result(HANG) == 5


@pytest.mark.parametrize("give_up", [
    lambda future: future.wait(0), lambda future: pytest.raises(TimeoutError, future.result, 0),
    lambda future: pytest.raises(TimeoutError, uvcoll.wait_any, [future], 0),
])
def test_a_message_that_came_just_too_late_goes_to_the_next_receive(pair, give_up):
    comm, out = pair[0], np.zeros(3, int)
    receives = [lambda: comm.recv(1), lambda: comm.recv(1, out=out), comm.recv_any,
                lambda: comm.recv_any(out=out)]
    for first in receives:
        for second, wanted in zip(receives, ("array([1, 2])", "2", "Message(source=1, values="
                                             "array([1, 2]))", "Received(source=1, count=2)")):
            future = first()
            give_up(future)
            for tag, message in ((0, [1, 2]), (0, [3]), (1, [])):
                pair[1].send(message, 0, tag)
            comm.recv(1, tag=1).result()
            del future
            gc.collect()
            out[:] = 0
            assert repr(second().result(HANG)) == wanted
            assert out.tolist() == [0, 0, 0] if "array" in wanted else out.tolist() == [1, 2, 0]
            assert comm.recv(1).result(HANG).tolist() == [3]


def test_messages_that_are_put_back_keep_their_order(pair):
    comm = pair[0]
    cancelled = comm.recv(1)
    assert not cancelled.wait(0) and cancelled.cancel()
    del cancelled
    for number in range(3):
        pair[1].send(number, 0)
    for number in range(3):
        futures = [comm.recv(1) for _ in range(3)]
        if number == 0:
            pair[1].send([], 0, tag=1)
            comm.recv(1, tag=1).result(HANG)
        uvcoll.wait_any(futures, HANG)
        assert futures[0].result(HANG) == number
        del futures


def test_asyncio_timeouts_lose_no_message():
    async def rank(comm):
        got = []
        while comm.rank == 0 and len(got) != 200:
            with contextlib.suppress(asyncio.TimeoutError):
                got.append(await asyncio.wait_for(comm.recv(1), 0.001))
        for number in range(200 * comm.rank):
            await asyncio.sleep(0.001)
            comm.send(number, 0)
        return got

    assert uvcoll.spawn(2, rank)[0] == list(range(200))


def test_wait_any(pair):
    futures = [pair[0].recv(1, tag) for tag in range(3)]
    with pytest.raises(TimeoutError):
        uvcoll.wait_any(futures, timeout=0.06)
    threading.Timer(0.1, pair[1].send, (7, 0, 2)).start()
    assert uvcoll.wait_any(futures) == 2
    assert [future.cancel() for future in futures] == [True, True, False]


def test_callbacks_run_in_order_and_may_wait_for_each_other(pair):
    seen, last = [], threading.Event()
    futures = [pair[0].all_reduce(number) for number in range(50)]
    for future in futures:
        future.add_done_callback(lambda done: seen.append(done.result()))
    for number in range(50):
        pair[1].all_reduce(number)
    eventually(lambda: len(seen) == 50)
    assert seen == list(range(0, 100, 2))
    futures[0].add_done_callback(seen.append)
    assert seen[-1] is futures[0]

    pair[0].barrier().add_done_callback(lambda _: seen.append(last.wait(HANG)))
    pair[0].barrier().add_done_callback(lambda _: last.set())
    pair[1].barrier(), pair[1].barrier()
    eventually(lambda: seen[-1] is True)


def test_a_callback_that_waits_holds_up_only_the_next(pair):
    release, threads = threading.Event(), []
    pair[0].barrier().add_done_callback(lambda _: release.wait(HANG))
    for _ in range(3000):  # At 100 ms each, they would outlast the guard against a hang.
        pair[0].barrier().add_done_callback(threads.append)
    for _ in range(3001):
        pair[1].barrier()
    eventually(lambda: len(threads) == 3000)
    release.set()


def test_a_callbacks_children_get_signals(pair):
    status = []
    pair[0].barrier().add_done_callback(
        lambda _: status.append(subprocess.check_output(["cat", "/proc/self/status"], text=True)))
    pair[1].barrier()
    eventually(lambda: status)
    assert "SigBlk:\t0000000000000000" in status[0]


def test_a_spawned_rank_runs_its_callbacks(tmp_path):
    def rank(comm):
        if comm.rank == 0:
            future = comm.recv(1)
            future.add_done_callback(lambda _: (time.sleep(0.05), (tmp_path / "ran").touch()))
        comm.barrier().result()
        return future if comm.rank == 0 else comm.send(1, 0)

    uvcoll.spawn(2, rank)
    assert (tmp_path / "ran").exists()


def test_what_a_callback_raises_is_reported(pair, monkeypatch):
    raised = []
    monkeypatch.setattr("sys.unraisablehook", lambda what: raised.append(what.exc_type))
    pair[0].barrier().add_done_callback(lambda _: 1 / 0)
    pair[1].barrier()
    eventually(lambda: raised == [ZeroDivisionError])


def test_buffers_live_as_long_as_their_call(pair):
    x = np.ones(1_000_000)
    alive = weakref.ref(x)
    pair[0].all_reduce(x, out=x)
    del x
    gc.collect()
    assert alive() is not None
    assert set(pair[1].all_reduce(np.ones(1_000_000)).result()) == {2}
    eventually(lambda: alive() is None)


@pytest.mark.parametrize("progress", ["thread", "caller"])
def test_asyncio(progress):
    async def rank(comm):
        x = np.full(100_000, 1 + comm.rank)
        if comm.rank == 0:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(comm.recv(1), 0.05)
        assert await comm.all_reduce(x, out=x) is x
        other = 1 - comm.rank
        got, _ = await asyncio.gather(comm.recv(other), comm.send(x + comm.rank, other))
        await (await comm.split(0, 0)).barrier()
        return set(got)

    assert uvcoll.spawn(2, rank, progress=progress) == [{4}, {3}]


def test_an_error_reaches_every_kind_of_wait(pair):
    async def awaited():
        return await future

    future = pair[0].barrier()
    threading.Timer(0.1, pair[1].abort, ["out of luck"]).start()
    for wait in (lambda: asyncio.run(awaited()), future.result):
        with pytest.raises(uvcoll.PeerError, match="rank 1 aborted the job: out of luck") as lost:
            wait()
        assert lost.value.rank == 1


def test_ctrl_c_ends_a_wait_and_the_job_goes_on():
    def rank(comm):
        if comm.rank == 0:
            for wait in (lambda: comm.recv(1).result(), lambda: uvcoll.wait_any([first])):
                first = comm.recv(1, tag=9)
                interrupt_soon()
                with pytest.raises(KeyboardInterrupt):
                    wait()
                assert first.cancel()
        comm.barrier().result()
        return comm.send(3, 0) if comm.rank else comm.recv(1)

    assert uvcoll.spawn(2, rank) == [3, None]


def test_groups_that_are_dropped_close_by_themselves():
    def rank(comm):
        before = resources()
        for _ in range(20):
            comm.split(0, 0)
            half = comm.split(comm.rank % 2, -comm.rank).result()
            assert half.all_gather(comm.rank).result().tolist() == [[2, 0], [1]][comm.rank % 2]
        del half
        comm.close().result()
        eventually(lambda: resources() < before)

    uvcoll.spawn(3, rank)


def test_a_dropped_group_does_not_time_out_on_those_who_go_on():
    def rank(comm):
        comm.set_timeout(None)
        group = comm.split(0, 0).result()
        if comm.rank == 2:
            del group
        for _ in range(120 if comm.rank < 2 else 0):
            group.send(0, 1 - comm.rank)
            group.recv(1 - comm.rank).result()
            time.sleep(0.01)
        comm.barrier().result()

    uvcoll.spawn(3, rank, op_timeout=0.5)


def test_a_rank_that_multiprocessing_has_forked_leaves_cleanly():
    def rank(own, address):
        comm = uvcoll.connect(own, 2, address)
        if own == 1:
            eventually(lambda: not os.path.exists(f"/proc/{ranks[0].pid}"))
        assert comm.broadcast(7 * (1 - own), 0).result() == 7

    address = free_address()
    ranks = [multiprocessing.get_context("fork").Process(target=rank, args=(own, address))
             for own in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(HANG)
        process.kill()
    assert [process.exitcode for process in ranks] == [0, 0]


def test_exit_handlers_of_any_age_may_await():
    output, _ = launch(2, """
        import asyncio, atexit, time
        async def last():
            time.sleep(0.1 * comm.rank)
            print(await comm.all_reduce(1))
        atexit.register(lambda: asyncio.run(last()))
        import uvcoll
        comm = uvcoll.init()
    """)
    assert output.split() == ["2", "2"]


def test_a_forked_child_neither_uses_nor_harms_the_job():
    def rank(comm):
        if comm.rank == 0:
            futures = [comm.all_reduce(np.ones(3))]
            if (child := os.fork()) == 0:
                with pytest.raises(uvcoll.UsageError, match="fork"):
                    futures.pop().result()
                os._exit(uvcoll.init().all_reduce(7).result())
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
            comm.send(0, 1)
            return futures[0]
        comm.recv(0).result()
        return comm.all_reduce(np.ones(3))

    assert [list(x) for x in uvcoll.spawn(2, rank)] == [[2, 2, 2]] * 2


def test_calls_that_were_never_waited_for_finish_at_exit():
    output, errors = launch(2, """
        import time, numpy as np, uvcoll
        comm = uvcoll.init()
        if comm.rank == 0:
            for _ in range(1000):
                comm.send(np.ones(100), 1).result()
            comm.send(np.ones(1_000_000), 1).add_done_callback(lambda _: None)
            comm.all_reduce(np.ones(1_000_000))
        else:
            time.sleep(1.5)
            print(sum(comm.recv(0).result().sum() for _ in range(1001)))
            print(comm.all_reduce(np.ones(1_000_000)).result().sum())
    """)
    assert (output.split(), errors) == (["1100000.0", "2000000.0"], "")


def test_an_exit_does_not_wait_for_ranks_with_work_left():
    output, _ = launch(3, """
        import os, time, uvcoll
        comm = uvcoll.init()
        first = comm.broadcast(os.getpid(), 0).result()
        if comm.rank != 0:
            while os.path.exists(f"/proc/{first}"):
                time.sleep(0.01)
            comm.send(comm.rank, 3 - comm.rank)
            print(comm.recv(3 - comm.rank).result())
    """)
    assert sorted(output.split()) == ["1", "2"]


def test_a_rank_that_raises_is_the_first_cause():
    _, errors = launch(2, """
        import uvcoll
        comm = uvcoll.init()
        comm.barrier().result()
        if comm.rank == 1:
            raise SystemExit(3)
        comm.barrier().result()
    """, status=3)
    assert "first cause: rank 1 exited with status 3" in errors


def test_daemon_threads_may_be_waiting_at_exit():
    assert run(*program("""
        import threading, time, uvcoll
        comm = uvcoll.init()
        def spin():
            while True:
                comm.barrier().result()
        threading.Thread(target=spin, daemon=True).start()
        time.sleep(0.1)
    """))[0] == ""
