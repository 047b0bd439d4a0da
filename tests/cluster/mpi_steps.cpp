// The steps of rank.cpp that use MPI, as a library that it can be started with, or load later.

#include <mpi.h>

#include <cstdio>

extern "C" {

void step_mpi_init() { MPI_Init(nullptr, nullptr); }

void step_mpi_sum() {
  int sum = 1;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  std::printf("MPI has %d ranks\n", sum);
  (void)std::fflush(stdout);
}

void step_mpi_finalize() { MPI_Finalize(); }
}
