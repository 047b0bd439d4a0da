// Minimal float32 sums with no headers, futures or checks, to show what the processor allows. Each
// way and setting is a call of its own, so the best one counts.

#include <memory_resource>
#include <string>
#include <vector>

#include "bare/many_ranks.hpp"
#include "bare/two_ranks.hpp"
#include "fork_ranks.hpp"
#include "harness.hpp"

namespace {

using namespace harness;
using namespace bare;
using Calls = std::vector<TimedCall>;

constexpr std::size_t kib_floats = 1024 / sizeof(float);

/// Those of the sizes, in KiB, that cut `count` floats differently.
std::vector<std::size_t> pieces_for(std::size_t count, std::initializer_list<std::size_t> kibs) {
  std::vector<std::size_t> pieces;
  for (const std::size_t kib : kibs) {
    if (pieces.empty() || pieces.back() < count) pieces.push_back(kib * kib_floats);
  }
  return pieces;
}

std::string by(std::size_t piece) { return " by " + std::to_string(piece / kib_floats) + " KiB"; }

class Loops {
 public:
  explicit Loops(const Round& round)
      : round_(round), team_(round), everyone_(map_shared<Arrays>(team_.world)) {}

  Calls calls_for(const Workload& work) {
    if (work.collective != Collective::all_reduce) return {};
    team_.rank = static_cast<std::size_t>(work.rank);
    own_ = everyone_[team_.rank] = {work.in().data(), work.out().data(), work.count};
    team_.meet_all([] {});
    if (round_.measure != "latency") {
      return {{"sleeping on a futex", [this] { sum_by_last_rank<true>(team_, own_); }}};
    }
    if (team_.world != 2) return for_many_ranks();
    Calls calls;
    if (!round_.shared_memory && own_.count <= FlaggedLines::most_floats) {
      calls.push_back({"flagged lines", [this] { lines_.sum(team_, own_); }});
    }
    add_for_two_ranks<false>(calls);
    if (own_.count > kib_floats) add_for_two_ranks<true>(calls);
    return calls;
  }

 private:
  template <bool Prefetch>
  void add_for_two_ranks(Calls& calls) {
    const auto offer = [&](const std::string& name, const auto& sum) {
      calls.push_back({name + (Prefetch ? ", prefetching" : ""), sum});
    };
    if (round_.shared_memory) {
      const Arrays partner = everyone_[1 - team_.rank];
      offer("whole", [=, this] { sum_whole_directly<Prefetch>(team_, own_, partner); });
      for (const std::size_t piece : pieces_for(own_.count / 2, {32, 256, 8192})) {
        offer("halves and copy" + by(piece),
              [=, this] { sum_halves_and_copy<Prefetch>(team_, own_, partner, piece); });
      }
      return;
    }
    for (const std::size_t piece : pieces_for(own_.count, {8, 32, 128})) {
      offer("whole through slots" + by(piece),
            [=, this] { sum_whole_through_slots<Prefetch>(team_, own_, piece, turn_); });
    }
    for (const std::size_t piece : pieces_for(own_.count / 2, {8, 32, 128})) {
      offer("halves in slots" + by(piece),
            [=, this] { sum_halves_in_slots<Prefetch>(team_, own_, piece); });
    }
  }

  Calls for_many_ranks() {
    Calls calls;
    if (!round_.shared_memory && own_.count <= 64 * kib_floats) {
      calls.push_back({"last rank adds", [this] { sum_by_last_rank<false>(team_, own_); }});
    }
    const auto inputs = round_.shared_memory ? everyone_ : std::span<Arrays>();
    for (const std::size_t piece : pieces_for(own_.count, {64, 256, 1024})) {
      calls.push_back(
          {"chunks" + by(piece), [=, this] { sum_by_chunks(team_, own_, inputs, piece); }});
    }
    return calls;
  }

  const Round& round_;
  Team team_;
  std::span<Arrays> everyone_;
  FlaggedLines lines_;
  Arrays own_{};
  std::size_t turn_ = 0;
};

void run_round(const Round& round) {
  Loops loops(round);
  // Each rank has room for an input and an output of every size, with their padding.
  std::size_t share = 0;
  for (const std::size_t size : round.sizes) share += 2 * (size + 8192);
  share *= round.collectives.size();
  const auto heap = map_shared<std::byte>(share * static_cast<std::size_t>(round.world));
  fork_ranks(round.world, [&](int rank) {
    std::pmr::monotonic_buffer_resource memory(&heap[share * static_cast<std::size_t>(rank)], share,
                                               std::pmr::null_memory_resource());
    run_rank(round, rank, [&](const Workload& work) { return loops.calls_for(work); }, &memory);
  });
}

}  // namespace

int main(int argc, char** argv) { return run_main(argc, argv, run_round); }
