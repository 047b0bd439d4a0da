// Data-parallel training that goes on when ranks are lost, with no checkpoint: every rank holds the
// whole state, so the others take it from whichever has come furthest.
//
//   uvcoll run -n 4 --survive --replace 2 -- survive README.md --crashes 2

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <span>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "job.hpp"
#include "replica.hpp"

namespace {

using namespace training;

struct State {
  Replica replica;
  int steps_done = 0;
};

/// The first `count` ranks kill themselves, one every so many steps.
struct Crashes {
  int count = 0;
  int every = 25;

  [[nodiscard]] bool is_due(const uvcoll::Comm& comm, int step) const {
    return !comm.is_replacement() && comm.origin() < count && step >= (comm.origin() + 1) * every;
  }
};

/// The step that failed may have succeeded on some ranks, and a replacement has done none at all.
void catch_up(uvcoll::Comm& comm, State& state) {
  const std::vector<int> steps_done = comm.all_gather(state.steps_done).get();
  const auto [last, furthest] = std::ranges::minmax_element(steps_done);
  if (*last == *furthest) return;

  const auto root = static_cast<int>(furthest - steps_done.begin());
  State taken{state.replica, *furthest};  // A copy, or another loss could leave half of each state.
  for (Bucket& bucket : taken.replica) {
    comm.broadcast_into(bucket.weights, root).get();
    for (const std::span<float> part : bucket.adam.state()) comm.broadcast_into(part, root).get();
  }
  state = std::move(taken);
}

/// Runs at the start, and again after every loss.
void train(uvcoll::Comm& comm, const Job& job, const Crashes& crashes, State& state) {
  catch_up(comm, state);
  if (comm.rank() == 0) std::printf("world of %d, %d steps done\n", comm.world(), state.steps_done);

  for (int step = state.steps_done + 1; step <= job.steps; ++step) {
    if (crashes.is_due(comm, step)) std::raise(SIGKILL);
    const double loss = train_step(comm, state.replica, Pass(job.batch(step, comm)), true);
    state.steps_done = step;
    if (step == job.steps && comm.rank() == 0) std::printf("step %d  loss %.6f\n", step, loss);
  }
}

/// FNV-1a, a weight at a time.
std::uint32_t digest(const std::vector<float>& weights) {
  std::uint32_t hash = 2'166'136'261;
  for (const float weight : weights) {
    hash = (hash ^ std::bit_cast<std::uint32_t>(weight)) * 16'777'619;
  }
  return hash;
}

}  // namespace

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A rank that is killed flushes nothing.
  Crashes crashes;
  const Job job(
      argc, argv,
      {{"--crashes", &crashes.count, 0, 1'000}, {"--crash-every", &crashes.every, 1, 1'000'000}});
  State state{make_replica(job, 0)};  // The same in every process, so step 0 needs no broadcast.

  uvcoll::Comm comm = uvcoll::init();
  uvcoll::retry_on_loss(comm, [&](uvcoll::Comm& group) { train(group, job, crashes, state); });
  std::printf("origin %d: weights %08x\n", comm.origin(), digest(all_weights(state.replica)));
} catch (const std::exception& error) {
  std::fprintf(stderr, "survive: %s\n", error.what());
  return 1;
}
