// The jobs "barrier" and "loop" of uvcoll.cpp, for the peers' launchers.

#include <mpi.h>
#include <unistd.h>

#include <iostream>
#include <string>
#include <vector>

namespace {

[[noreturn]] void loop_until_killed(std::size_t bytes) {
  std::vector<float> values(bytes / sizeof(float));
  const auto all_reduce = [&values] {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  };
  all_reduce();
  // One write, since these launchers may mix the ranks' half lines.
  std::cout << "value " + std::to_string(::getpid()) + '\n' << std::flush;
  while (true) all_reduce();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 2) {
    std::cerr << "bench/compare runs this: JOB AMOUNT\n";
    return 1;
  }
  MPI_Init(nullptr, nullptr);
  if (arguments[0] == "loop") loop_until_killed(std::stoull(arguments[1]));
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
