"""spawn, init and connect, their options, and the errors."""

import datetime
import inspect
import os
import pickle
import re
import signal
import time
from pathlib import Path

import pytest
import uvcoll
from support import HANG, free_address, interrupt_soon, launch, program, resources, run


def test_spawn_returns_any_result_by_rank():
    big = bytes(3_000_000)
    assert uvcoll.spawn(3, lambda comm: {comm.rank: (comm.world, big)}) == [
        {rank: (3, big)} for rank in range(3)]


def test_spawn_writes_output_once():
    output, _ = run(*program("""
        import uvcoll
        print("before")
        uvcoll.spawn(2, lambda comm: print("rank"))
    """))
    assert output == "before\nrank\nrank\n"


def test_spawn_raises_the_first_failure_with_its_traceback():
    def divide(comm):
        half = comm.split(0, 0).result()
        half.all_reduce(1 // (comm.rank - 1)).result()

    with pytest.raises(uvcoll.RankError) as failed:
        uvcoll.spawn(3, divide)
    assert re.match(r"rank 1 threw ZeroDivisionError: .*\nTraceback.*in divide.*1 // \(comm.rank",
                    str(failed.value), re.DOTALL)
    copy = pickle.loads(pickle.dumps(failed.value))
    assert (copy.rank, type(copy.cause), copy.cause.rank) == (1, uvcoll.PeerError, 1)


@pytest.mark.parametrize("body, message", [
    (lambda comm: comm.rank and os.kill(os.getpid(), signal.SIGKILL), "rank 1 was killed"),
    (lambda comm: comm.rank and exit(4), "rank 1 threw SystemExit: 4"),
    (lambda comm: comm.rank and comm, "rank 1 threw TypeError: cannot pickle"),
])
def test_other_ends_of_a_rank(body, message):
    with pytest.raises(uvcoll.RankError, match=message):
        uvcoll.spawn(2, body)


def test_a_mismatch_is_the_cause():
    with pytest.raises(uvcoll.RankError) as failed:
        uvcoll.spawn(2, lambda comm: comm.all_reduce(1, ["min", "max"][comm.rank]))
    assert type(failed.value.cause) is uvcoll.MismatchError


def test_with_closes_or_aborts():
    def rank(comm):
        with comm.split(0, 0).result() as first:
            pass
        with pytest.raises(uvcoll.UsageError, match="closed"):
            first.barrier()
        with comm:
            {0: comm}[comm.rank].barrier().result()

    with pytest.raises(uvcoll.RankError, match=r"rank 1 aborted the job: KeyError\(1\)"):
        uvcoll.spawn(2, rank)


@pytest.mark.parametrize("limit", [0.05, "50ms", datetime.timedelta(milliseconds=50)])
def test_times(limit):
    with pytest.raises(TimeoutError, match="50 ms"):
        uvcoll.spawn(1, lambda comm: time.sleep(HANG), run_timeout=limit)


def test_set_timeout():
    def rank(comm):
        comm.set_timeout(0.05)
        comm.recv(1 - comm.rank).result()

    with pytest.raises(uvcoll.RankError, match="50 ms"):
        uvcoll.spawn(2, rank)


def test_options_override_variables(monkeypatch):
    def total(comm):
        return comm.all_reduce([[1e30, 1.0, -1e30][comm.rank]] * 3).result().tolist()

    monkeypatch.setenv("UVCOLL_ORDER", "pairwise")
    assert uvcoll.spawn(3, total, zero_copy=False, pipe_bytes="64K", op_timeout=None)[0] == [0] * 3
    assert 1 in uvcoll.spawn(3, total, order="Ring")[0]
    assert uvcoll.spawn(3, total, transport="tcp", encrypt=True, port_range=None)[0] == [0] * 3


@pytest.mark.parametrize("start, message", [
    (lambda: uvcoll.init(timeout=3), 'no option "timeout"; there are mode, '),
    (lambda: uvcoll.init(transport="udp"), "transport.*udp.*shm"),
    (lambda: uvcoll.init(op_timeout=-1), "op_timeout"),
    (lambda: uvcoll.init(port_range=(9, 8)), '"9-8" is not a range'),
    (lambda: uvcoll.init(port_range=range(9, 9)), '"9-8" is not a range'),
    (lambda: uvcoll.spawn(0, print), "world"),
    (lambda: uvcoll.spawn(2, None), "no function"),
    (lambda: uvcoll.connect(2, 2, "localhost:1"), "rank"),
    (lambda: uvcoll.connect(0, 2, 29500), "no Rendezvous"),
    (lambda: uvcoll.connect(0, 1, lambda mine: [mine.encode()]), "a str for each rank"),
])
def test_bad_arguments(start, message):
    with pytest.raises(uvcoll.UsageError, match=message):
        start()


def test_connect_at_an_address():
    address = free_address()

    def rank(outer):
        where = [address, uvcoll.Rendezvous(address)][outer.rank]
        with uvcoll.connect(1 - outer.rank, 2, where) as comm:
            return comm.all_gather(outer.rank).result().tolist()

    assert uvcoll.spawn(2, rank) == [[1, 0]] * 2


def test_what_an_exchange_raises_reaches_the_caller():
    with pytest.raises(KeyError, match="lost"):
        uvcoll.connect(0, 2, lambda mine: {}["lost"])


@pytest.mark.parametrize("wait", [
    lambda: uvcoll.connect(0, 2, free_address()),
    lambda: uvcoll.connect(1, 2, free_address()),
    lambda: uvcoll.spawn(2, lambda comm: time.sleep(HANG)),
])
def test_ctrl_c_ends_the_start_and_leaves_nothing(wait):
    def alone(_):
        before = resources()
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            wait()
        assert resources() == before
        assert Path(f"/proc/self/task/{os.getpid()}/children").read_text() == ""

    uvcoll.spawn(1, alone)


def test_init_under_the_launcher_and_again():
    output, _ = launch(3, """
        import uvcoll
        for _ in range(2):
            with uvcoll.init() as comm:
                print(comm.all_reduce(comm.rank).result())
    """)
    assert output.split() == ["3"] * 6


def test_the_stubs_and_docstrings_cover_the_api():
    stubs = Path(uvcoll.__file__).with_name("_core.pyi").read_text()
    for owner in (uvcoll.Comm, uvcoll.Future):
        text = stubs.split(f"class {owner.__name__}")[1].split("\n\n")[0]
        public = {name for name in vars(owner) if not name.startswith("_")}
        assert set(re.findall(r"def ([a-z]\w*)", text)) == public
        for name in public:
            assert getattr(owner, name).__doc__.endswith("."), name
    for name in set(uvcoll.__all__) - {"__version__"}:
        assert inspect.getdoc(getattr(uvcoll, name)), name
