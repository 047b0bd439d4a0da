"""The measures of the Python package, and who takes part in each."""

from dataclasses import dataclass, replace
from typing import Sequence

from . import mpi4py_peers
from .contenders import FLOOR, MPIS, ONE_THREAD, SHARED, Contender
from .interpreter import Interpreter

WRAPPERS = ("ddp", "fsdp2")
# The caller's values would change what is measured.
_UNSET = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "DDP_DISABLE_COMM_MEM", "BENCH_GLOO_BATCH")
_ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "UVCOLL_IFACE": "lo"}


@dataclass(frozen=True)
class PythonMeasure:
    # In bench/python.
    program: str
    packages: tuple[str, ...]
    peers: tuple[str, ...]
    rounds: int
    budget_ms: int
    sizes: str = "8,1K,64K,1M,16M"

    @property
    def uses_torch(self) -> bool:
        return "torch" in self.packages

    def our_command(self, python: Interpreter, ranks: int) -> list[str]:
        launcher = [python.path, "-m", "uvcoll", "run", "-n", str(ranks), "--"]
        return [*([] if self.uses_torch else launcher), *python.program(self.program), "uvcoll"]

    def peers_of(self, python: Interpreter, tcp: bool, library: str) -> list[Contender]:
        if library in MPIS:
            return mpi4py_peers.contenders_of(python, tcp, library)
        gloo = self._without_launcher(python, "Gloo", library)
        return [gloo, replace(gloo, name="Gloo batch", variant="batch",
                              environment={"BENCH_GLOO_BATCH": "1"})]

    def floor(self, python: Interpreter) -> Contender:
        return self._without_launcher(python, "world of one", FLOOR)

    def _without_launcher(self, python: Interpreter, name: str, library: str) -> Contender:
        return Contender(name, library, lambda ranks: [*python.program(self.program), library])


_WITH_TORCH = ("uvcoll", "numpy", "torch")
PYTHON_MEASURES = {
    "numpy": PythonMeasure("numpy_uvcoll", ("uvcoll", "numpy"), MPIS, rounds=7, budget_ms=30),
    "torch": PythonMeasure("torch_all_reduce", _WITH_TORCH, ("gloo",), rounds=5, budget_ms=60),
    "training": PythonMeasure("torch_training", _WITH_TORCH, ("gloo",), rounds=3, budget_ms=400,
                              sizes=""),
}


def _under_torch(contender: Contender, threads: str) -> Contender:
    environment = contender.environment | _ON_LOOPBACK
    if threads == ONE_THREAD:
        environment["OMP_NUM_THREADS"] = "1"
    if contender.memory == SHARED:
        environment["DDP_DISABLE_COMM_MEM"] = "0"
    unset = ["env", *(f"--unset={name}" for name in _UNSET if name not in environment)]
    return replace(contender, environment=environment, threads=threads,
                   command=lambda ranks: unset + contender.command(ranks))


def for_each_threading(contenders: Sequence[Contender], threads: Sequence[str]) -> list[Contender]:
    return [_under_torch(contender, each) for each in threads for contender in contenders]
