"""Runs programs and PyTorch's ranks for the tests. Time limits only guard against a hang."""

import contextlib
import datetime
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
HANG = 120


def eventually(condition):
    give_up = time.monotonic() + HANG
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.002)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def resources():
    """The process's descriptors and threads."""
    return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))


@contextlib.contextmanager
def started(*command, env=None, cwd=None):
    with subprocess.Popen(list(map(str, command)), env={**os.environ, **(env or {})}, cwd=cwd,
                          text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(*command, status=0, limit=HANG, **options):
    """Returns its output and its errors."""
    with started(*command, **options) as process:
        output, errors = process.communicate(timeout=limit)
    assert process.returncode == status, output + errors
    return output, errors


def program(text):
    return sys.executable, "-c", textwrap.dedent(text)


def launch(world, text, **options):
    return run(BIN / "uvcoll", "run", "-n", world, "--", *program(text), **options)


def interrupt_soon():
    """As Ctrl-C does, once the caller has had time to fall asleep."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)


def torch_ranks(world, body, backend="uvcoll", timeout=HANG, dying=()):
    """Runs `body(rank)` in a process group, and returns its results by rank.

    The ranks are forked, since importing PyTorch takes longer than most tests. So the caller must
    not have computed with it, which starts threads.
    """
    import torch
    import torch.distributed as dist
    import uvcoll.torch  # noqa: F401

    def be_rank(rank, store, pipe):
        try:
            torch.set_num_threads(1)
            if backend:
                dist.init_process_group(backend, init_method=store, rank=rank, world_size=world,
                                        timeout=datetime.timedelta(seconds=timeout))
            result = body(rank)
            if dist.is_initialized():
                dist.destroy_process_group()
            pipe.send((None, result))
        except BaseException:
            pipe.send((f"rank {rank}: {traceback.format_exc()}", None))

    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as cleanup:
        pipes = []
        for rank in range(world):
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=be_rank,
                                      args=(rank, f"file://{directory}/store", theirs))
            process.start()
            theirs.close()
            cleanup.callback(process.join)
            cleanup.callback(process.kill)
            pipes.append(ours)
        outcomes = []
        for rank, pipe in enumerate(pipes):
            assert pipe.poll(HANG), f"rank {rank} hangs, after {outcomes}"
            outcomes.append((None, None) if rank in dying else pipe.recv())
    errors = [error for error, _ in outcomes if error]
    assert not errors, "\n".join(errors)
    return [result for _, result in outcomes]
