// Prints the time that an all-reduce would take on a large cluster, from the plans that the library
// would run there. A round takes one latency, and the time of the most that any host sends in it.

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/bytes.hpp"
#include "collectives/selection.hpp"

namespace {

using namespace uvcoll;
using namespace uvcoll::detail;

constexpr double latency_us = 25;
constexpr double bytes_per_us = 10'000.0 / 8;  // 10 Gbit/s.

/// All ranks of an all-reduce keep to the same rounds.
double estimate_us(int world, int ranks_per_host, std::size_t bytes) {
  std::vector<int> firsts;
  for (int rank = 0; rank <= world; rank += ranks_per_host) firsts.push_back(rank);
  const Chunks chunks(bytes / sizeof(float), world);
  PlanInput input{.world = world, .chunks = chunks, .received = chunks, .nodes = Nodes(firsts)};
  const Planner& planner =
      select_planner(Kind::all_reduce, element_of<float>(),
                     Tuning{Mode::concurrent, Algorithm::automatic, Transport::tcp}, input);
  double total_us = 0;
  Plan plan;
  for (const std::size_t stages = planner.stages(input); input.stage != stages; ++input.stage) {
    std::vector<double> longest_us;  // By round.
    for (int host = 0; host != world / ranks_per_host; ++host) {
      std::vector<double> host_us(longest_us.size());
      for (int k = 0; k != ranks_per_host; ++k) {
        input.rank = (host * ranks_per_host) + k;
        plan.clear(input.node());
        planner.plan(plan, input);
        plan.finish();
        host_us.resize(std::max(host_us.size(), plan.rounds().size()));
        for (std::size_t round = 0; round != plan.rounds().size(); ++round) {
          for (const Send& send : plan.rounds()[round].sends) {
            const auto sent = static_cast<double>(send.region.count * sizeof(float));
            host_us[round] = std::max(host_us[round], latency_us) + (sent / bytes_per_us);
          }
        }
      }
      longest_us.resize(host_us.size());
      std::ranges::transform(longest_us, host_us, longest_us.begin(), std::ranges::max);
    }
    for (const double round_us : longest_us) total_us += round_us;
  }
  return total_us;
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  fmt::print(
      "| Ranks | On each host | 8 B | 64 KiB | 1 MiB | 64 MiB |\n|--:|--:|--:|--:|--:|--:|\n");
  for (const int world : {64, 1024}) {
    for (const int ranks_per_host : {1, 8, 32}) {
      fmt::print("| {} | {} |", world, ranks_per_host);
      for (const std::size_t bytes : {std::size_t{8}, 64 * KiB, MiB, 64 * MiB}) {
        fmt::print(" {:.3g} |", estimate_us(world, ranks_per_host, bytes) / 1000);
      }
      fmt::print("\n");
    }
  }
}
