// The peers' side of the jobs "barrier" and "loop" of uvcoll.cpp, and of those in connect.cpp.

#include <mpi.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "board.hpp"
#include "report.hpp"
#include "run_main.hpp"
#include "timed_join.hpp"

namespace {

[[noreturn]] void loop_until_killed(std::size_t bytes) {
  std::vector<float> values(bytes / sizeof(float));
  const auto all_reduce = [&values] {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  };
  all_reduce();
  jobs::report(::getpid());
  while (true) all_reduce();
}

int sum_ones() {
  int sum = 1;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

void run_mpi_job(const std::string& name, std::size_t amount) {
  if (name == "init") {
    jobs::Board board;
    jobs::time_join(board, [] { MPI_Init(nullptr, nullptr); }, sum_ones);
  } else {
    MPI_Init(nullptr, nullptr);
    if (name == "loop") loop_until_killed(amount);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) { return jobs::run_main(argc, argv, run_mpi_job); }
