#pragma once

#include <functional>

namespace harness {

/// Whether bench/compare has made hosts for the ranks, each with an interface "eth0".
bool on_several_hosts();

/// For a contender with no launcher. Returns in every rank when `run` has, and in the parent once
/// they have all exited. Each host gets an equal share of consecutive ranks.
void fork_ranks(int world, const std::function<void(int rank)>& run);

}  // namespace harness
