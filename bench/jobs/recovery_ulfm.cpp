// One rank of Open MPI's job in bench/recovery, with User-Level Failure Mitigation.

#include <mpi.h>
// It needs mpi.h first.
#include <mpi-ext.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "recovery.hpp"
#include "run_main.hpp"

namespace {

void check(int status) {
  if (status != MPI_SUCCESS) throw std::runtime_error("MPI error " + std::to_string(status));
}

void run_job(const std::string& name, std::size_t seconds) {
  if (name != "regroup") throw std::invalid_argument("unknown job: " + name);
  jobs::end_after(seconds);
  MPI_Init(nullptr, nullptr);
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  const auto sum_ones = [&comm] {
    std::int64_t sum = 1;
    check(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, comm));
    return sum;
  };
  try {
    jobs::loop_until_loss(rank, sum_ones);
  } catch (const std::runtime_error&) {
    check(MPIX_Comm_revoke(MPI_COMM_WORLD));
    check(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm));
  }
  jobs::report_recovery(sum_ones);
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) { return jobs::run_main(argc, argv, run_job); }
