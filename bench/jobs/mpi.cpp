// The peers' side of the jobs "barrier" and "loop" of uvcoll.cpp, and of those in connect.cpp and
// message_jobs.hpp.

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <span>
#include <string>
#include <vector>

#include "board.hpp"
#include "message_jobs.hpp"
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

struct Mpi {
  Mpi() {
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }

  [[nodiscard]] int rank() const { return own_rank; }
  [[nodiscard]] int world() const { return size; }
  static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }
  static void send(std::span<const int> message, int to) {
    MPI_Send(message.data(), static_cast<int>(message.size()), MPI_INT, to, 0, MPI_COMM_WORLD);
  }
  static int receive(std::span<int> message, int from) {
    MPI_Status status;
    MPI_Recv(message.data(), static_cast<int>(message.size()), MPI_INT, from, 0, MPI_COMM_WORLD,
             &status);
    return status.MPI_SOURCE;
  }
  static int receive_any(std::span<int> message) { return receive(message, MPI_ANY_SOURCE); }

  static jobs::Exchanges ways_to_exchange(jobs::Grid& grid, int left, int right) {
    MPI_Datatype column = MPI_DATATYPE_NULL;
    MPI_Type_vector(static_cast<int>(grid.rows), 1, static_cast<int>(grid.width), MPI_DOUBLE,
                    &column);
    MPI_Type_commit(&column);
    const double* in = grid.from_column(grid.width - 2).data();
    double* out = grid.cells.data();
    return {[=] {
              MPI_Sendrecv(in, 1, column, right, 0, out, 1, column, left, 0, MPI_COMM_WORLD,
                           MPI_STATUS_IGNORE);
            },
            [=] {
              std::array<MPI_Request, 2> requests{};
              MPI_Irecv(out, 1, column, left, 0, MPI_COMM_WORLD, &requests.front());
              MPI_Isend(in, 1, column, right, 0, MPI_COMM_WORLD, &requests.back());
              for (MPI_Request& request : requests) MPI_Wait(&request, MPI_STATUS_IGNORE);
            }};
  }

  int own_rank = 0;
  int size = 0;
};

void run_mpi_job(const std::string& name, std::size_t amount) {
  if (name == "init") {
    jobs::Board board;
    jobs::time_join(board, [] { MPI_Init(nullptr, nullptr); }, sum_ones);
  } else {
    MPI_Init(nullptr, nullptr);
    if (name == "loop") loop_until_killed(amount);
    Mpi library;
    if (name == "serve") jobs::report_serving(library, amount);
    if (name == "column") jobs::report_column_exchange(library, amount);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) { return jobs::run_main(argc, argv, run_mpi_job); }
