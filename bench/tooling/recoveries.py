"""The ways in which a job gets over the loss of a rank, and how to time one such loss."""

import os
import select
import signal
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

from . import peers
from .builds import Build
from .contenders import Command
from .hosts import loopback_only
from .interpreter import find_interpreter
from .processes import BenchError, Process, finish, started

SURVIVE = "uvcoll run --survive"
NO_THREAD = "uvcoll run --survive, with no thread"
REPLACE = "uvcoll run --survive --replace"
UNSUPERVISED = "uvcoll with no supervisor"
RESTART = "uvcoll run --max-restarts"
TORCHRUN = "torchrun --max-restarts"
TORCHRUN_TUNED = "torchrun --max-restarts, tuned"
ULFM = "Open MPI 5 ULFM"

_START_EACH_RANK = """\
rank=0
while [ $rank != $WORLD_SIZE ]; do RANK=$rank "$@" & rank=$((rank + 1)); done
wait
"""


@dataclass(frozen=True)
class Way:
    name: str
    # Without the ranks' last argument, which is how many seconds they may live.
    command: Command
    # Whether the job goes on with one rank fewer.
    shrinks: bool
    environment: dict[str, str] = field(default_factory=dict)
    is_peer: bool = False
    most_ranks: int = 1 << 30


def our_ways(build: Build) -> list[Way]:
    uvcoll, program = build.uvcoll(), build.program("job_recovery")

    def run(flags: str, job: str) -> Command:
        return lambda ranks: [uvcoll, "run", "-n", str(ranks), *flags.split(), "--", program, job]

    def by_hand(ranks: int) -> list[str]:
        return ["env", f"WORLD_SIZE={ranks}", "sh", "-c", _START_EACH_RANK, "sh", program,
                "regroup"]

    # On loopback the port only names a Unix socket, so it need only differ between benchmarks.
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(20_000 + os.getpid() % 10_000)}
    return [
        Way(SURVIVE, run("--survive", "regroup"), shrinks=True),
        Way(NO_THREAD, run("--survive", "regroup_with_no_thread"), shrinks=True),
        Way(REPLACE, run("--survive --replace 1", "regroup"), shrinks=False),
        Way(UNSUPERVISED, by_hand, shrinks=True, environment=meeting | {"UVCOLL_SURVIVE": "1"}),
        Way(RESTART, run("--max-restarts 1", "exit"), shrinks=False),
    ]


def torchrun_ways(python: Path) -> list[Way]:
    # Its store listens on every interface.
    if not (alone := loopback_only()):
        raise peers.Missing("which needs iproute2 and a network namespace")
    try:
        interpreter, script = find_interpreter(python, ["torch"]).program("torch_restart")
    except BenchError as error:
        raise peers.Missing(f"since {error}") from None

    def way(name: str, *launcher: str) -> Way:
        def command(ranks: int) -> list[str]:
            return [*alone, interpreter, *launcher, f"--nproc-per-node={ranks}",
                    "--master-addr=127.0.0.1", "--local-addr=127.0.0.1", "--max-restarts=1",
                    "--monitor-interval=0.01", script, "exit"]

        # Each rank holds its own PyTorch, of some hundreds of MiB.
        return Way(name, command, shrinks=False, is_peer=True, most_ranks=16,
                   environment={"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"})

    # Forked ranks need not import PyTorch, and the launcher would import Dynamo as it restarts.
    preloaded = "import torch._dynamo, torch.distributed.run as run; run.main()"
    return [way(TORCHRUN, "-m", "torch.distributed.run"),
            way(TORCHRUN_TUNED, "-c", preloaded, "--run-path", "--start-method=fork")]


def ulfm_ways(build: Build) -> list[Way]:
    setting = peers.Setting(build.programs_dir / "bench", tcp=False, network=None)
    program = [str(setting.path("job_recovery_ulfm")), "regroup"]
    plain = peers.running("openmpi5", setting, program)[0]

    def command(ranks: int) -> list[str]:
        return [*plain.command(ranks)[:-len(program)], "--with-ft", "ulfm", *program]

    return [Way(ULFM, command, shrinks=True, is_peer=True)]


def _read_reports(job: Process, count: int, what: str, timeout_s: int) -> list[tuple[int, float]]:
    """The next line of each of `count` ranks: see jobs/recovery.hpp."""
    assert job.stdout and job.stderr
    output, errors = job.stdout.fileno(), job.stderr.fileno()
    texts = {output: "", errors: ""}
    unfinished = [output, errors]
    deadline = time.monotonic() + timeout_s
    while True:
        rows = [line.split() for line in texts[output].split("\n")[:-1]
                if line.startswith("value ")]
        if len(rows) >= count:
            return [(int(first), float(second)) for _, first, second in rows]
        left_s = deadline - time.monotonic()
        if not unfinished or left_s <= 0:
            when = f"within {timeout_s} s" if unfinished else "before the job ended"
            raise BenchError(f"{len(rows)} of {count} ranks {what} {when}\n{texts[errors]}".strip())
        for stream in select.select(unfinished, [], [], left_s)[0]:
            piece = os.read(stream, 1 << 16)
            texts[stream] += piece.decode(errors="replace")
            if not piece:
                unfinished.remove(stream)


def _killer(cleanup: ExitStack, pid: int) -> Callable[[], None]:
    """Kills that process, at the latest in `cleanup`, and never a later one with its id."""
    handle = os.pidfd_open(pid)

    def kill() -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)

    cleanup.callback(os.close, handle)
    cleanup.callback(kill)
    return kill


def time_recovery(way: Way, ranks: int, victim: int, timeout_s: int) -> float:
    """Milliseconds from SIGKILL to the end of the slowest rank's next all-reduce."""
    command = [*way.command(ranks), str(3 * timeout_s)]
    with started(command, way.environment) as job, ExitStack() as cleanup:
        kills = {rank: _killer(cleanup, int(pid))
                 for rank, pid in _read_reports(job, ranks, "started", timeout_s)}
        time.sleep(0.05)  # Past the start-up, in the steady loop.
        killed = time.monotonic()
        kills[victim]()
        world = ranks - way.shrinks
        sums, times = zip(*_read_reports(job, world, "recovered", timeout_s))
        if set(sums) != {world}:
            raise BenchError(f"{world} ranks summed their ones to {sums}")
        if way.is_peer:
            with suppress(BenchError):  # How a peer's job ends is no part of its time.
                finish(job, way.name, timeout_s=3)
        else:
            finish(job, way.name, timeout_s)
    return (float(max(times)) - killed) * 1e3
