// One rank of the jobs that measure `connect`. They are not in uvcoll.cpp, which must also compile
// against releases that lack it.

#include <chrono>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <uvcoll/uvcoll.hpp>

#include "board.hpp"
#include "process_status.hpp"
#include "report.hpp"
#include "run_main.hpp"
#include "timed_join.hpp"

namespace {

using jobs::Board;
using uvcoll::Comm;

constexpr std::size_t warm_up_rounds = 100;

Comm connect_through(Board& board) {
  return uvcoll::connect(board.rank(), board.world(),
                         [&board](const std::string& mine) { return board.exchange(mine); });
}

template <class Connect>
void time_connect(Board& board, const Connect& connect) {
  std::optional<Comm> comm;
  jobs::time_join(board, [&] { comm = connect(); }, [&] { return comm->all_reduce(1).get(); });
  comm->close().get();
}

void reconnect(Board& board, std::size_t rounds) {
  for (std::size_t round = 0; round != rounds; ++round) {
    Comm comm = connect_through(board);
    if (comm.all_reduce(1).get() != board.world()) throw std::runtime_error("wrong result");
    comm.close().get();
  }
}

void report_holdings(const Board& board) {
  // A thread is listed for a moment after it has been joined.
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  jobs::report(board.rank(), jobs::entries_in("/proc/self/fd"), jobs::entries_in("/proc/self/task"),
               jobs::mapping_count(), jobs::status_bytes("VmRSS") / 1024,
               jobs::heap_bytes() / 1024);
}

void run_connect_job(const std::string& name, std::size_t amount) {
  Board board;
  if (name == "exchange") {
    time_connect(board, [&] { return connect_through(board); });
  } else if (name == "rendezvous") {
    const uvcoll::Rendezvous where{"127.0.0.1:" + std::to_string(amount),
                                   jobs::variable("UVCOLL_TOKEN"), "lo"};
    time_connect(board, [&] { return uvcoll::connect(board.rank(), board.world(), where); });
  } else if (name == "reconnect") {
    for (const std::size_t rounds : {warm_up_rounds, amount}) {
      reconnect(board, rounds);
      report_holdings(board);
    }
  } else {
    throw std::invalid_argument("unknown job: " + name);
  }
}

}  // namespace

int main(int argc, char** argv) { return jobs::run_main(argc, argv, run_connect_job); }
