// The steps of rank.cpp that use MPI, as a library that it can be started with, or load later.

#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>

namespace {

useconds_t pause_before_leaving = 0;

}  // namespace

extern "C" {

void step_mpi_init() { MPI_Init(nullptr, nullptr); }

void step_mpi_sum() {
  int sum = 1;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  std::printf("MPI has %d ranks\n", sum);
  (void)std::fflush(stdout);
}

void step_mpi_finalize() { MPI_Finalize(); }

/// Each rank leaves the launcher later than the one before it.
void step_mpi_finalize_in_turn() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  pause_before_leaving = static_cast<useconds_t>(rank) * 300'000;
  MPI_Finalize();
}

// NOLINTNEXTLINE(readability-identifier-naming): it stands in front of PMIx's own.
int PMIx_Finalize(const void* info, std::size_t count) {
  ::usleep(pause_before_leaving);
  void* const library = ::dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
  const int status =
      reinterpret_cast<decltype(&PMIx_Finalize)>(::dlsym(library, "PMIx_Finalize"))(info, count);
  ::dlclose(library);
  return status;
}
}
