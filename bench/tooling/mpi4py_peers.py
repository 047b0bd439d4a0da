"""mpi4py on each MPI, started and tuned as in peers.py."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Optional

from . import peers
from .builds import SOURCE_DIR
from .contenders import Contender
from .hosts import PATH
from .interpreter import Interpreter

# Each MPI's interface, by the name of its conda package, and its library.
_MPIS = {"openmpi": ("openmpi", "libmpi.so.40"), "openmpi5": ("openmpi", "libmpi.so.40"),
         "intelmpi": ("mpich", "libmpi.so.12"), "mpich": ("mpich", "libmpich.so.12")}


def _peers_dir() -> Path:
    return Path(os.environ.get("BENCH_PEERS_DIR") or SOURCE_DIR / "build-peers").absolute()


def _library_of(mpi: str) -> Optional[str]:
    name = _MPIS[mpi][1]
    if mpi in peers.FROM_CONDA:
        path = _peers_dir() / mpi / "lib" / name
        return str(path) if path.exists() else None
    # By its name alone, a conda interpreter would find its own environment's.
    listed = subprocess.run(["ldconfig", "-p"], env={"PATH": PATH}, capture_output=True, text=True)
    rows = (line.split() for line in listed.stdout.splitlines())
    return next((row[-1] for row in rows if row[:1] == [name]), None)


def contenders_of(python: Interpreter, tcp: bool, mpi: str) -> list[Contender]:
    """Raises `peers.Missing` unless both the MPI and an mpi4py that suits it are there."""
    if not (library := _library_of(mpi)):
        raise peers.Missing(peers.why_missing(mpi))
    # One build of conda-forge's mpi4py has one interface, so the other needs a second prefix.
    interface = _MPIS[mpi][0]
    prefix = _peers_dir() / f"mpi4py-{interface}"
    version = python.ask("import sysconfig; print(sysconfig.get_python_version())")
    environment = {}
    if (packages := prefix / "lib" / f"python{version}" / "site-packages").exists():
        paths = filter(None, [str(packages), os.environ.get("PYTHONPATH")])
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    probe = subprocess.run([*python.program("mpi_library"), library], env=os.environ | environment,
                           capture_output=True, text=True, errors="replace")
    if probe.returncode != 0:
        reason = probe.stderr.strip().rpartition("\n")[2]
        raise peers.Missing(
            f"which has no mpi4py ({reason}); run: micromamba create --yes --prefix {prefix} "
            f"--override-channels --channel conda-forge python={version} mpi4py {interface}")
    setting = peers.Setting(_peers_dir(), tcp, network=None)
    found = peers.running(mpi, setting, [*python.program("numpy_mpi"), library])
    return [replace(peer, environment=peer.environment | environment) for peer in found]
