"""How to start each peer at its best. bench/README.md gives the reasons for the settings."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Optional

from .builds import core_count
from .contenders import PLAIN, Command, Contender
from .hosts import address_of, loopback_only
from .network import Network

ON_HOSTS = ("openmpi", "openmpi5", "gloo")
FROM_CONDA = ("openmpi5", "intelmpi")

# NOLOCAL makes MPICH treat each rank as another host, or it would use its own shared memory.
_MPICH_OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "lo"}
# Without pt2pt, Intel MPI's small collectives use shared memory whatever the fabric.
_INTEL_OVER_TCP = {"I_MPI_FABRICS": "ofi", "I_MPI_OFI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo",
                   "I_MPI_COLL_INTRANODE": "pt2pt"}

# The all-reduces that beat the library's own choice somewhere, by their numbers in its settings.
_OPEN_MPI_ALGORITHMS = {"linear": 1, "Rabenseifner": 6}
_INTEL_ALGORITHMS = {"Rabenseifner": 2, "ring": 8, "knomial": 11}
VARIANTS = (PLAIN, "sm", "flat", "linear", "rabenseifner", "ring", "knomial", "batch")


class Missing(Exception):
    """Why a peer cannot run here, as a clause to follow its name."""


@dataclass(frozen=True)
class Setting:
    # Holds the peers' programs, if any, and the MPIs of scripts/install-peers.
    directory: Path
    tcp: bool
    network: Optional[Network]

    def path(self, name: str) -> Path:
        return self.directory / name

    def name(self, peer: str) -> str:
        return f"{peer} tcp" if self.tcp else peer


def _variant(peer: Contender, name: str, environment: dict[str, str]) -> Contender:
    return replace(peer, name=f"{peer.name} {name}", environment=peer.environment | environment,
                   variant=name.lower())


def _mpirun(
    setting: Setting, launcher: list[str], program: list[str], shared_memory: str
) -> Command:
    network = setting.network
    transports = ["tcp"] if setting.tcp else [shared_memory, "tcp"] if network else [shared_memory]

    def command(ranks: int) -> list[str]:
        settings = {
            "pml": "ob1",
            "btl": ",".join(["self", *transports]),
            "btl_tcp_if_include": "eth0" if network else "lo",
            "mpi_yield_when_idle": "1" if ranks > core_count() else "0",
        }
        flags = [word for pair in settings.items() for word in ("--mca", *pair)]
        # The harness pins every contender's ranks in the same way.
        flags += ["--bind-to", "none", "--oversubscribe", "--allow-run-as-root", "-n", str(ranks)]
        if not network:
            return [*launcher, *flags, *program]
        count = len(network.hosts)
        places = ",".join(f"{address_of(host)}:{ranks // count}" for host in range(count))
        # Linux may schedule by session, and a rank cannot then yield to one in another.
        flags += ["--host", places, "--leave-session-attached"]
        return network.hosts[0].command([*launcher, *flags, *program])

    return command


def _open_mpi(setting: Setting, program: list[str]) -> list[Contender]:
    # Plain "mpirun" could be MPICH's.
    if not (mpirun := shutil.which("mpirun.openmpi") or shutil.which("orterun")):
        return []
    launcher = [mpirun, "--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"]
    if setting.network:
        launcher = [mpirun, "--mca", "plm_rsh_agent", str(setting.network.remote_shell)]
    command = _mpirun(setting, launcher, program, "vader")
    return [Contender(setting.name("Open MPI"), "openmpi", command)]


def _open_mpi_5(setting: Setting, program: list[str]) -> list[Contender]:
    # Its launcher keeps to loopback only where there is no other interface.
    mpirun = setting.path("openmpi5/bin/mpirun").resolve()
    if not mpirun.exists() or not (alone := loopback_only()):
        return []
    launcher = [*alone, str(mpirun)]
    if setting.network:
        launcher = [str(mpirun), "--prtemca", "plm_ssh_agent", str(setting.network.remote_shell)]
    command = _mpirun(setting, launcher, program, "sm")
    peer = Contender(setting.name("Open MPI 5"), "openmpi5", command)
    found = [peer]
    # Between hosts it would choose han, which works in two levels and ignores a forced algorithm.
    flat = {"OMPI_MCA_coll": "^han"}
    if setting.network:
        found.append(_variant(peer, "flat", flat))
    elif not setting.tcp:
        # These collectives spin for long before they yield.
        found.append(replace(_variant(peer, "sm", {"OMPI_MCA_coll_sm_priority": "100"}),
                             most_ranks=core_count()))
    for name, number in (_OPEN_MPI_ALGORITHMS | ({"ring": 4} if setting.network else {})).items():
        forced = flat | {"OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
                         "OMPI_MCA_coll_tuned_allreduce_algorithm": str(number)}
        found.append(replace(_variant(peer, name, forced), only="all_reduce"))
    return found


def _hydra(mpiexec: str, program: list[str], ranks: int, *flags: str) -> list[str]:
    on_loopback = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    return [mpiexec, *on_loopback, *flags, "-n", str(ranks), *program]


def _intel_mpi(setting: Setting, program: list[str]) -> list[Contender]:
    root = setting.path("intelmpi").resolve()
    if not (mpiexec := root / "bin" / "mpiexec.hydra").exists():
        return []

    def command(ranks: int) -> list[str]:
        yields = "-genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1" * (ranks > core_count())
        return _hydra(str(mpiexec), program, ranks, "-iface", "lo", *yields.split())

    environment = {"I_MPI_ROOT": str(root), "I_MPI_FABRICS": "shm", "I_MPI_PIN": "0"}
    if setting.tcp:
        environment |= _INTEL_OVER_TCP | {"FI_PROVIDER_PATH": str(root / "lib")}
    peer = Contender(setting.name("Intel MPI"), "intelmpi", command, environment)
    return [peer] + [
        replace(_variant(peer, name, {"I_MPI_ADJUST_ALLREDUCE": str(number)}), only="all_reduce")
        for name, number in _INTEL_ALGORITHMS.items()
    ]


def _mpich(setting: Setting, program: list[str]) -> list[Contender]:
    if not (mpiexec := shutil.which("mpiexec.mpich") or shutil.which("mpiexec.hydra")):
        return []
    launcher = mpiexec
    environment = _MPICH_OVER_TCP if setting.tcp else {"UCX_TLS": "self,sm"}
    # It only spins, so on a shared core each step takes a time slice for every rank.
    return [Contender(setting.name("MPICH"), "mpich",
                      lambda ranks: _hydra(launcher, program, ranks), environment,
                      most_ranks=4 * core_count())]


def _gloo(setting: Setting, program: list[str]) -> list[Contender]:
    if setting.network:
        return [setting.network.spread(Contender("Gloo", "gloo", lambda ranks: program))]
    # It connects every two ranks, for each of its calls.
    return [Contender("Gloo", "gloo", lambda ranks: program, most_ranks=8 * core_count())]


_FINDERS = {"openmpi": _open_mpi, "openmpi5": _open_mpi_5, "intelmpi": _intel_mpi,
            "mpich": _mpich, "gloo": _gloo}


def running(library: str, setting: Setting, program: list[str]) -> list[Contender]:
    """The peer and its tuned variants, with `program` as their ranks."""
    if not Path(program[0]).exists() or not (found := _FINDERS[library](setting, program)):
        raise Missing(why_missing(library))
    return found


def contenders_of(setting: Setting, kind: str, library: str) -> list[Contender]:
    """`kind` says which of the peer's C++ programs to run: "contender" or "job"."""
    return running(library, setting, [str(setting.path(f"{kind}_{library}"))])


def why_missing(library: str) -> str:
    if library == "openmpi5" and not loopback_only():
        return "which needs iproute2 and a network namespace"
    if library in FROM_CONDA:
        return "which is not installed; see scripts/install-peers"
    return "which is not installed"
