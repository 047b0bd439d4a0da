"""mpi4py's all-reduce of NumPy arrays, under an MPI's launcher."""

from typing import TYPE_CHECKING

import numpy as np
from meter import Meter
from mpi_library import start_mpi
from rank_round import parse_round
from sums import Sum

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def time_call(comm: "Intracomm", work: Sum) -> None:
    source, target = np.empty_like(work.input), np.full_like(work.input, np.nan)
    work.time("Allreduce", lambda: comm.Allreduce(source, target),
              lambda: np.copyto(source, work.input), lambda: target)


def main() -> None:
    asked = parse_round()
    comm = start_mpi(asked.library)
    if comm.size != asked.world:
        raise SystemExit(f"{asked.library} is not the launcher's MPI: its ranks are each alone")
    meter = Meter(asked, comm.rank)
    for size in asked.sizes:
        time_call(comm, Sum(meter, comm.size, size))


if __name__ == "__main__":
    main()
