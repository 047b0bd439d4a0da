// The calls of `uvcoll bench`, with the options in the environment.

#include <cstdlib>
#include <string>
#include <uvcoll/init.hpp>
#include <uvcoll/spawn.hpp>

#include "cli/benchmark/uvcoll_calls.hpp"
#include "fork_ranks.hpp"
#include "harness.hpp"

namespace {

using namespace harness;
using uvcoll::benchmark::shared_memory_of;

std::vector<TimedCall> calls_for(uvcoll::Comm& comm, Workload& work) {
  std::vector calls{uvcoll_call(comm, work)};
  if (work.collective == Collective::all_reduce_many) {
    calls.push_back({"one by one", [&comm, pieces = work.pieces()] {
                       for (const auto piece : pieces) comm.all_reduce_into(piece, piece).get();
                     }});
  }
  return calls;
}

void run_round(const Round& round) {
  uvcoll::Options options = uvcoll::Options::from_env();
  options.run_timeout = {};  // bench/compare keeps the time limit.
  const auto body = [&round](uvcoll::Comm& comm) {
    run_rank(
        round, comm.rank(), [&comm](Workload& work) { return calls_for(comm, work); },
        shared_memory_of(comm));
  };
  if (!on_several_hosts()) {
    uvcoll::spawn(round.world, body, options);
    return;
  }
  fork_ranks(round.world, [&](int rank) {
    // NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet.
    setenv("RANK", std::to_string(rank).c_str(), 1);
    setenv("WORLD_SIZE", std::to_string(round.world).c_str(), 1);
    // NOLINTEND(concurrency-mt-unsafe)
    uvcoll::Comm comm = uvcoll::init(options);
    body(comm);
    comm.close().get();
  });
}

}  // namespace

int main(int argc, char** argv) { return run_main(argc, argv, run_round); }
