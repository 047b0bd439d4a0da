"""The contenders, each a library with its settings, and how to start each at its best."""

import shutil
from dataclasses import dataclass, field
from typing import Callable, Optional, Sequence

from .builds import Build, core_count

PEERS = ("openmpi", "mpich", "gloo")
BASELINE = "baseline"

# NOLOCAL makes MPICH treat each rank as another host, or it would use its own shared memory.
_MPICH_OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "lo"}


@dataclass(frozen=True)
class Contender:
    name: str
    library: str
    # The command that starts this many ranks, without the harness's arguments.
    command: Callable[[int], list[str]]
    environment: dict[str, str] = field(default_factory=dict)
    traced: bool = False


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


def peer_contender(build: Build, kind: str, library: str, tcp: bool) -> Optional[Contender]:
    """Its "contender" or "job" program; None if the peer or its launcher is not installed."""
    if not (build.programs_dir / "bench" / f"{kind}_{library}").exists():
        return None
    program = build.program(f"{kind}_{library}")
    if library == "gloo":
        return Contender("Gloo", "gloo", lambda ranks: [program])
    # Plain "mpirun" could be either one's.
    if library == "openmpi":
        launcher = shutil.which("mpirun.openmpi") or shutil.which("orterun")
        return _open_mpi(launcher, program, tcp) if launcher else None
    launcher = shutil.which("mpiexec.mpich") or shutil.which("mpiexec.hydra")
    return _mpich(launcher, program, tcp) if launcher else None
