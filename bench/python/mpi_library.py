"""Puts mpi4py on a given libmpi. As a program, it fails if this mpi4py cannot use that one."""

import ctypes
import sys
from typing import TYPE_CHECKING

import mpi4py

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def _load(path: str) -> None:
    # Global symbols come before those of the MPI that mpi4py was linked with.
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    mpi4py.rc.initialize = False
    mpi4py.rc.finalize = True
    from mpi4py import MPI

    if (MPI.get_vendor()[0] == "Open MPI") != hasattr(library, "ompi_mpi_comm_self"):
        sys.exit(f"this mpi4py is built for {MPI.get_vendor()[0]}, and cannot use {path}")


def start_mpi(path: str) -> "Intracomm":
    _load(path)
    from mpi4py import MPI

    MPI.Init()  # By itself mpi4py would ask for MPI_THREAD_MULTIPLE, which is slower.
    return MPI.COMM_WORLD


if __name__ == "__main__":
    _load(sys.argv[1])
