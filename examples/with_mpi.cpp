// A program that keeps its MPI, and gives one all-reduce to uvcoll: `mpirun -n 4 ./with_openmpi`.

#include <mpi.h>

#include <cstddef>
#include <exception>
#include <iostream>
#include <string>
#include <uvcoll/uvcoll.hpp>
#include <vector>

namespace {

/// A uvcoll job with the same ranks as `ranks`, which may be any communicator.
uvcoll::Comm connect_like(MPI_Comm ranks) {
  int rank = 0;
  int world = 0;
  MPI_Comm_rank(ranks, &rank);
  MPI_Comm_size(ranks, &world);
  return uvcoll::connect(rank, world, [&](std::string mine) {
    constexpr int width = 1024;  // More than any text, so each ends in a zero.
    mine.resize(width);
    std::vector<char> all(static_cast<std::size_t>(world) * width);
    MPI_Allgather(mine.data(), width, MPI_CHAR, all.data(), width, MPI_CHAR, ranks);
    std::vector<std::string> texts;
    for (std::size_t at = 0; at != all.size(); at += width) texts.emplace_back(&all[at]);
    return texts;
  });
}

void run() {
  uvcoll::Comm comm = connect_like(MPI_COMM_WORLD);
  std::vector<double> gradient(100'000);
  for (int step = 1; step <= 3; ++step) {
    gradient.assign(gradient.size(), step * (comm.rank() + 1));
    auto summed = comm.all_reduce_into(gradient, gradient);

    // uvcoll's thread goes on with that while this one is inside MPI.
    int samples = step;
    MPI_Allreduce(MPI_IN_PLACE, &samples, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    summed.get();
    if (comm.rank() != 0) continue;
    std::cout << "step " << step << ": uvcoll summed " << gradient.back() << ", MPI summed "
              << samples << '\n';
  }
  comm.close().get();
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);  // uvcoll's thread calls no MPI.
  try {
    run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
