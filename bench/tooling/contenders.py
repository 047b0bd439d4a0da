"""Builds the contenders, and says how to start each at its best."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Optional, Sequence

SOURCE_DIR = Path(__file__).resolve().parents[2]
PEERS = ("openmpi", "mpich", "gloo")

# NOLOCAL makes MPICH treat each rank as another host, or it would use its own shared memory.
_MPICH_OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "lo"}


class CompareError(Exception):
    """A failure that needs no traceback."""


@dataclass(frozen=True)
class Contender:
    name: str
    library: str
    # The command that starts this many ranks, without the harness's arguments.
    command: Callable[[int], list[str]]
    environment: dict[str, str] = field(default_factory=dict)
    traced: bool = False


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def build(build_dir: Path) -> None:
    configure = ["cmake", "-S", str(SOURCE_DIR), "-B", str(build_dir)]
    configure += ["-DCMAKE_BUILD_TYPE=Release", "-DUVCOLL_BUILD_BENCHMARKS=ON"]
    make = ["cmake", "--build", str(build_dir), "--target", "uvcoll_contenders", "uvcoll_cli"]
    for command in (configure, [*make, "--parallel", str(core_count())]):
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
        if done.returncode != 0:
            raise CompareError(f"the build failed:\n{done.stdout}")


def built(build_dir: Path, name: str) -> str:
    """The path of a program that must be there."""
    program = build_dir.resolve() / name
    if not program.exists():
        raise CompareError(f"{program} is not built; run without --no-build")
    return str(program)


def drill_command(build_dir: Path, ranks: int) -> list[str]:
    launcher, program = built(build_dir, "uvcoll"), built(build_dir, "bench/drill_uvcoll")
    return [launcher, "run", "-n", str(ranks), "--", program]


def our_contenders(
    command: Callable[[int], list[str]], algorithms: Sequence[str], transports: Sequence[str]
) -> list[Contender]:
    """uvcoll once for each pair of an algorithm and a transport."""
    return [
        Contender(
            " ".join(word for word in ("uvcoll", algorithm, transport) if word != "automatic"),
            "uvcoll",
            command,
            {"UVCOLL_ALGORITHM": algorithm, "UVCOLL_TRANSPORT": transport},
        )
        for algorithm in algorithms
        for transport in transports
    ]


def _open_mpi(launcher: str, program: str, tcp: bool) -> Contender:
    def command(ranks: int) -> list[str]:
        settings = {
            "pml": "ob1",
            "btl": "self,tcp" if tcp else "self,vader",
            "btl_tcp_if_include": "lo",
            "plm": "isolated",
            "oob_tcp_if_include": "lo",
            "mpi_yield_when_idle": "1" if ranks > core_count() else "0",
        }
        flags = [word for pair in settings.items() for word in ("--mca", *pair)]
        # The harness pins every contender's ranks in the same way.
        flags += ["--bind-to", "none", "--oversubscribe", "--allow-run-as-root"]
        return [launcher, *flags, "-n", str(ranks), program]

    return Contender("Open MPI tcp" if tcp else "Open MPI", "openmpi", command)


def _mpich(launcher: str, program: str, tcp: bool) -> Contender:
    flags = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    return Contender(
        "MPICH tcp" if tcp else "MPICH",
        "mpich",
        lambda ranks: [launcher, *flags, "-n", str(ranks), program],
        _MPICH_OVER_TCP if tcp else {"UCX_TLS": "self,sm"},
    )


def peer_contender(build_dir: Path, kind: str, library: str, tcp: bool) -> Optional[Contender]:
    """Its "contender" or "drill" program; None if the peer or its launcher is not installed."""
    program = str(build_dir.resolve() / "bench" / f"{kind}_{library}")
    if not os.path.exists(program):
        return None
    if library == "gloo":
        return Contender("Gloo", "gloo", lambda ranks: [program])
    # Plain "mpirun" could be either one's.
    if library == "openmpi":
        launcher = shutil.which("mpirun.openmpi") or shutil.which("orterun")
        return _open_mpi(launcher, program, tcp) if launcher else None
    launcher = shutil.which("mpiexec.mpich") or shutil.which("mpiexec.hydra")
    return _mpich(launcher, program, tcp) if launcher else None
