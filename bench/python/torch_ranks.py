"""Starts the ranks of a torch.distributed job. Forking them saves torchrun's own start."""

import ctypes
import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
import torch.distributed as dist
from meter import Meter
from rank_round import Round, parse_round

_PR_SET_PDEATHSIG = 1


def _spare_gloos_callers() -> None:
    """As in contenders/gloo.cpp: its I/O thread spins on a lock of the thread that it preempts."""
    dist.barrier()  # The thread has named itself by then.
    for task in Path("/proc/self/task").iterdir():
        if (task / "comm").read_text().startswith("gloo_tcp_loop"):
            os.sched_setscheduler(int(task.name), os.SCHED_BATCH, os.sched_param(0))


def _run_rank(asked: Round, rank: int, run: Callable[[Round, Meter], None]) -> None:
    if asked.library == "uvcoll":
        importlib.import_module("uvcoll.torch")
    dist.init_process_group("uvcoll" if asked.library == "uvcoll" else "gloo", rank=rank,
                            world_size=asked.world, init_method=f"file://{asked.directory}/store")
    if os.environ.get("BENCH_GLOO_BATCH"):
        _spare_gloos_callers()
    # Pinning one thread of several would change how they share the cores.
    run(asked, Meter(asked, rank, pins=torch.get_num_threads() == 1))
    dist.destroy_process_group()


def run_ranks(run: Callable[[Round, Meter], None]) -> None:
    asked = parse_round()
    if asked.library == "floor":
        asked = replace(asked, world=1)
    gc.freeze()  # Or each rank's collector would copy all the pages of PyTorch's objects.
    for rank in range(asked.world):
        if os.fork() == 0:
            # The parent leaves at the first failure.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            _run_rank(asked, rank, run)
            return
    for _ in range(asked.world):
        if status := os.waitstatus_to_exitcode(os.wait()[1]):
            sys.exit(f"a rank ended with status {status}")
    os._exit(0)  # Unloading PyTorch is slow, and this process has nothing to close.
