#pragma once

// Sums for any number of ranks, through one segment with a slot for each and one for the result.

#include <algorithm>
#include <cstddef>
#include <span>

#include "kernels.hpp"
#include "team.hpp"

namespace bare {

/// Writes the result slot from `begin` to `end`, in blocks that stay in the first-level cache.
template <class Operand>
void add_all(const Team& team, std::size_t begin, std::size_t end, const Operand& operand) {
  constexpr std::size_t block = 2048;
  for (std::size_t at = begin; at < end; at += block) {
    const std::size_t count = std::min(block, end - at);
    float* sum = team.slot(team.world) + at;
    for (std::size_t rank = 1; rank != team.world; ++rank) {
      add<false>(sum, rank == 1 ? operand(0) + at : sum, operand(rank) + at, count);
    }
  }
}

/// The last rank to arrive adds all slots, so the others wait only once.
template <bool Sleep>
void sum_by_last_rank(Team& team, Arrays own) {
  copy<false>(team.slot(team.rank), own.in, own.count);
  const auto add_slots = [&] {
    add_all(team, 0, own.count, [&](std::size_t rank) { return team.slot(rank); });
  };
  if constexpr (Sleep) {
    team.meet_all_asleep(add_slots);
  } else {
    team.meet_all(add_slots);
  }
  copy<false>(own.out, team.slot(team.world), own.count);
}

/// Each rank adds its chunk of every operand, and all copy the result, `piece` floats at a time.
/// The operands are the inputs of `everyone`; if that is empty, they go through the slots.
inline void sum_by_chunks(Team& team, Arrays own, std::span<const Arrays> everyone,
                          std::size_t piece) {
  for (std::size_t at = 0; at < own.count; at += piece) {
    const std::size_t count = std::min(piece, own.count - at);
    const std::size_t chunk = ((count - 1) / team.world / line_floats + 1) * line_floats;
    const std::size_t begin = std::min(team.rank * chunk, count);
    const std::size_t end = std::min(begin + chunk, count);
    if (everyone.empty()) {
      copy<false>(team.slot(team.rank), own.in + at, begin);
      copy<false>(team.slot(team.rank) + end, own.in + at + end, count - end);
    }
    team.meet_all([] {});
    add_all(team, begin, end, [&](std::size_t rank) -> const float* {
      if (rank == team.rank) return own.in + at;
      return everyone.empty() ? team.slot(rank) : everyone[rank].in + at;
    });
    team.meet_all([] {});
    copy<false>(own.out + at, team.slot(team.world), count);
  }
}

}  // namespace bare
