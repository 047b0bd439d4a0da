"""Loads PyTorch's backend tests and runs one of them on forked ranks, for pytorch_suite.py."""

import faulthandler
import gc
import importlib
import importlib.util
import multiprocessing
import multiprocessing.connection
import os
import sys
import tempfile
import time
import traceback
import types
import unittest
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"

# The suite's subgroups are ranks 1 and 2.
SUBGROUP_RANKS = 3
# These check the backend's name. In the others it only picks a branch, which must be Gloo's.
ABOUT_THE_NAME = ("test_get_backend", "test_Backend_enum_class")
# Both backends have these calls, though Gloo's all_to_all fails on the tests' unequal sizes.
OUTDATED_SKIPS = ("Only MPI supports all_to_all", "Only MPI supports CPU all_to_all_single")
LOOPBACK = (None, "localhost", "127.0.0.1", "::1")
FORK = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Outcome:
    status: str
    # Why it failed or was skipped.
    reason: str = ""
    # What the ranks printed, if it failed.
    log: str = ""


class Suite:
    """The installed PyTorch's tests. Make only one, and before anything imports torch."""

    def __init__(self, backends: list[str], ranks: int):
        self.ranks = ranks
        os.environ.update(
            BACKEND="gloo", WORLD_SIZE=str(ranks), INIT_METHOD="file://", MASTER_ADDR="127.0.0.1",
            GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="", PYTORCH_PRINT_REPRO_ON_FAILURE="0",
            # Thread pools do not survive a fork.
            OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        _supply_expecttest()
        _decide_skips_on_import(ranks)
        self.module = importlib.import_module(
            "torch.testing._internal.distributed.distributed_test")
        if "uvcoll" in backends:
            importlib.import_module("uvcoll.torch")
        self.case = type(
            "Case", (self.module.TestDistBackend, self.module.DistributedTest._DistTestBase), {})
        self.names = unittest.TestLoader().getTestCaseNames(self.case)
        if len(os.listdir("/proc/self/task")) > 1:
            raise RuntimeError("an import started a thread, so it is not safe to fork")
        # Or a collection in a rank would copy most of the heap.
        gc.freeze()

    def run(self, name: str, backend: str, time_limit: float) -> Outcome:
        why = getattr(getattr(self.case, name), "__unittest_skip_why__", None)
        if why is not None and why not in OUTDATED_SKIPS:
            return Outcome(SKIPPED, why)
        with tempfile.TemporaryDirectory(prefix="pytorch-suite-") as temporary:
            folder = Path(temporary)
            (folder / "test_dir").mkdir()
            barrier = FORK.Barrier(self.ranks)
            processes = [
                FORK.Process(target=self._rank,
                             args=(name, backend, rank, folder, barrier, time_limit))
                for rank in range(self.ranks)]
            try:
                outcome = _run_to_end(processes, folder, time_limit)
            finally:
                for process in processes:
                    if process.pid is not None:
                        process.kill()
                        process.join()
            if outcome.status != FAILED:
                return outcome
            logs = (f"{log.stem}:\n{log.read_text(errors='replace')}"
                    for log in sorted(folder.glob("*.log")) if log.stat().st_size)
            return Outcome(FAILED, outcome.reason, "\n".join(logs))

    def _rank(self, name, backend, rank, folder, barrier, time_limit):
        with open(folder / f"rank {rank}.log", "w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        faulthandler.enable()
        # Shows where a rank hangs, and ends it even if the runner was killed.
        faulthandler.dump_traceback_later(time_limit, exit=True)
        sys.addaudithook(_skip_if_leaving_host)
        verdict = [PASSED, ""]
        try:
            self._test(name, backend, rank, folder, barrier)
        except unittest.SkipTest as skip:
            verdict = [SKIPPED, str(skip)]
        except BaseException as error:
            skips = dict(self.module.TEST_SKIPS.values())
            if isinstance(error, SystemExit) and error.code in skips:
                verdict = [SKIPPED, skips[error.code]]
            else:
                traceback.print_exc()
                verdict = [FAILED, f"rank {rank}: {type(error).__name__}: {error}"]
        (folder / f"{rank}.verdict").write_text("\n".join(verdict))

    def _test(self, name, backend, rank, folder, barrier):
        module, dist = self.module, self.module.dist
        os.environ["TEMP_DIR"] = str(folder)
        module.INIT_METHOD = f"file://{folder}/second_store"
        # The suite's own barrier polls files ten times a second.
        module.Barrier.sync = lambda *args, **kwargs: barrier.wait()
        # The tests look for the profiler's events only with a backend in these lists.
        module.PROFILING_SUPPORTED_BACKENDS.append(backend)
        module.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append(backend)
        if name in ABOUT_THE_NAME:
            module.BACKEND = backend
        groups = _redirect_groups(backend)

        case = self.case(name)
        case.rank, case.file_name = rank, str(folder / "store")
        seconds = module.CUSTOM_PG_TIMEOUT.get(name, module.default_pg_timeout)
        dist.init_process_group(backend, case.init_method, timedelta(seconds=seconds),
                                world_size=self.ranks, rank=rank)
        barrier.wait()
        importlib.import_module("torch.testing._internal.common_utils").set_rng_seed()
        getattr(case, name)()
        barrier.wait()
        dist.destroy_process_group()
        # Only now, since a test might swallow an exception.
        if set(groups) != {backend}:
            raise AssertionError(f"the test was to run on {backend}, but its groups were {groups}")


def _run_to_end(processes, folder: Path, time_limit: float) -> Outcome:
    """The first failure or skip decides, since the other ranks may wait for that one for ever."""
    late = time.monotonic() + time_limit
    for process in processes:
        process.start()
    running = {process.sentinel: rank for rank, process in enumerate(processes)}
    while running:
        ended = multiprocessing.connection.wait(running, max(0, late - time.monotonic()))
        if not ended:
            # The ranks are about to print their stacks.
            for rank in running.values():
                processes[rank].join(1)
            return Outcome(FAILED, f"no end after {time_limit:g} s")
        outcomes = []
        for rank in map(running.pop, ended):
            processes[rank].join()
            code, verdict = processes[rank].exitcode, folder / f"{rank}.verdict"
            if code != 0 or not verdict.exists():
                return Outcome(FAILED, f"rank {rank} ended with status {code}")
            outcomes.append(Outcome(*verdict.read_text().split("\n", 1)))
        for status in (FAILED, SKIPPED):
            for outcome in outcomes:
                if outcome.status == status:
                    return outcome
    return Outcome(PASSED)


def _supply_expecttest():
    """PyTorch's TestCase derives from expecttest's, but these tests use nothing of it."""
    if importlib.util.find_spec("expecttest") is None:
        stand_in = types.ModuleType("expecttest")
        stand_in.TestCase = unittest.TestCase
        sys.modules["expecttest"] = stand_in


def _decide_skips_on_import(ranks: int):
    """Replaces the decorators that would skip a test only once its ranks have started."""
    common = importlib.import_module("torch.testing._internal.common_distributed")
    no_gpu = "needs a GPU"
    common.skip_if_no_gpu = unittest.skip(no_gpu)
    common.skip_if_lt_x_gpu = lambda count, allow_cpu=False: unittest.skipUnless(allow_cpu, no_gpu)
    # PyTorch asks for 8 ranks here, which would leave subgroups untested.
    common.skip_if_small_worldsize = unittest.skipIf(
        ranks < SUBGROUP_RANKS, f"needs {SUBGROUP_RANKS} ranks")


def _redirect_groups(backend: str) -> list[str]:
    """Makes `backend` serve requests for Gloo. The list gains the real name of each new group."""
    import torch
    from torch.distributed import distributed_c10d as c10d

    create, names = c10d._new_process_group_helper, []

    def redirected(size, rank, ranks, asked, *args, **kwargs):
        group, store = create(
            size, rank, ranks, backend if asked == "gloo" else asked, *args, **kwargs)
        if isinstance(group, c10d.ProcessGroup):
            made = group._get_backend(torch.device("cpu"))
            # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps it.
            names.append(getattr(made, "wrapped_pg", made).name())
        return group, store

    c10d._new_process_group_helper = redirected
    return names


def _skip_if_leaving_host(event: str, args: tuple):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in LOOPBACK:
        raise unittest.SkipTest("would reach another host")
