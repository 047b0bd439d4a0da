#pragma once

// Runs every rank's plans on symbols instead of numbers, over links that hold nothing and
// boards that hold everything.

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <uvcoll/detail/call.hpp>
#include <vector>

#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail {

/// What an element holds.
struct Symbol {
  static constexpr std::size_t undefined = SIZE_MAX;
  static constexpr std::size_t identity = SIZE_MAX - 1;

  friend bool operator==(const Symbol&, const Symbol&) = default;

  std::size_t index = undefined;   // In its contributors' inputs.
  std::uint64_t contributors = 0;  // A bit for each rank.
  std::uint64_t order = 0;         // A digest of the additions: a+b is b+a, but brackets count.
  int roundings = 0;               // The most folds that any contribution has been through.
  int divisions = 0;               // Were it a mean.
};

struct SymbolicCall {
  const Planner* planner;
  Kind kind;
  int world;
  int root = 0;
  std::size_t count = 0;  // Of the whole array.
  bool uneven = false;    // For the calls that take counts per rank.
  bool in_place = false;
  std::size_t slice = unsliced;
  std::vector<int> node_firsts{};  // If empty, each rank is a node.
  std::size_t grain = 1;
  Order order = Order::ring;
};

struct SymbolicResult {
  std::vector<std::vector<Symbol>> outputs;  // By rank.
  std::vector<std::size_t> sent;             // Elements, by rank.
  std::vector<std::size_t> sent_by_node;     // To other nodes.
  int steps = 0;                             // If there are several nodes, those between them.
  std::size_t most_peers = 0;                // That any rank has a stream to.
  bool keeps_order = true;                   // The call's; for a scan, that of the ranks.
  int roundings = 0;
};

struct BadPlan : std::logic_error {
  using logic_error::logic_error;
};

/// Throws `BadPlan` unless the plans keep the rules of `Plan`, finish, and give every rank the
/// right result: each contribution once, and each mean divided once.
SymbolicResult run_symbolically(const SymbolicCall& call);

}  // namespace uvcoll::detail
