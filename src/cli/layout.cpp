#include "cli/layout.hpp"

#include <algorithm>
#include <utility>

namespace uvcoll::cli {
namespace {

struct Lengths {
  std::size_t in;
  std::size_t out;
};

Lengths lengths_of(const Trial& trial, int rank, int world) {
  const std::size_t one = trial.count;
  const std::size_t all = one * static_cast<std::size_t>(world);
  const bool root = rank == trial.root;
  switch (trial.collective) {
    case Collective::reduce_scatter: return {all, one};
    case Collective::all_gather: return {one, all};
    case Collective::broadcast: return {root ? one : 0, one};
    case Collective::reduce: return {one, root ? one : 0};
    case Collective::gather: return {one, root ? all : 0};
    case Collective::scatter: return {root ? all : 0, one};
    case Collective::all_to_all: return {all, all};
    default: return {one, one};
  }
}

std::vector<Region> results_of(const Trial& trial, int rank, int world, Bounds out) {
  if (out.size() == 0) return {};
  const std::size_t own_chunk = trial.count * static_cast<std::size_t>(rank);
  const auto input = [&](int from) { return Pattern::input(trial.type, trial.op, from, world); };
  const auto reduced = [&](int ranks) {
    return Pattern::reduction(trial.type, trial.op, ranks, world);
  };
  const auto from_everyone = [&](std::size_t first) {
    std::vector<Region> parts;
    for (int from = 0; from != world; ++from) {
      const std::size_t begin = out.begin + trial.count * static_cast<std::size_t>(from);
      parts.push_back({{begin, begin + trial.count}, input(from), first});
    }
    return parts;
  };

  switch (trial.collective) {
    case Collective::reduce_scatter: return {{out, reduced(world), own_chunk}};
    case Collective::all_gather:
    case Collective::gather: return from_everyone(0);
    case Collective::all_to_all: return from_everyone(own_chunk);
    case Collective::broadcast: return {{out, input(trial.root)}};
    case Collective::scatter: return {{out, input(trial.root), own_chunk}};
    case Collective::exclusive_scan: return {{out, reduced(rank)}};
    case Collective::sendrecv: return {{out, input((rank + world - 1) % world)}};
    default: return {{out, reduced(world)}};
  }
}

}  // namespace

Layout layout_of(const Trial& trial, int rank, int world) {
  const Lengths lengths = lengths_of(trial, rank, world);
  Bounds in{0, lengths.in};
  Bounds out{0, lengths.out};
  if (!trial.in_place) {
    out = {in.end, in.end + lengths.out};
  } else if (lengths.in != lengths.out && lengths.in != 0 && lengths.out != 0) {
    // The shorter one is this rank's chunk of the longer.
    const std::size_t begin = trial.count * static_cast<std::size_t>(rank);
    (lengths.in < lengths.out ? in : out) = {begin, begin + trial.count};
  }

  Region input{in, Pattern::input(trial.type, trial.op, rank, world)};
  std::vector<Region> expected = results_of(trial, rank, world, out);
  if (!trial.in_place) expected.push_back(input);
  return {std::max(in.end, out.end), std::move(input), out, std::move(expected)};
}

}  // namespace uvcoll::cli
