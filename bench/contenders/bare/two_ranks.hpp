#pragma once

// Sums for two ranks. Each is right when called back to back, and returns only once the partner has
// stopped reading this rank's arrays. `piece` is how many floats one step takes.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels.hpp"
#include "team.hpp"

namespace bare {

/// Each cache line carries its own flag, so the data arrives with the news of it.
class FlaggedLines {
 public:
  static constexpr std::size_t most_floats = 1024;

  void sum(const Team& team, Arrays own) {
    const std::size_t side = ++calls_ % 2 * 2;  // The partner may still read the last call's.
    Line* line = boxes_[side + team.rank].data();
    in_lines(own.count, [&](std::size_t at, auto count) {
      std::memcpy(line->values.data(), own.in + at, count * sizeof(float));
      (line++)->call.store(calls_, std::memory_order_release);
    });
    line = boxes_[side + 1 - team.rank].data();
    in_lines(own.count, [&](std::size_t at, auto count) {
      team.await(line->call, calls_);
      add_line(own.out + at, own.in + at, (line++)->values.data(), count);
    });
  }

 private:
  static constexpr std::size_t payload = line_floats - 1;
  struct alignas(64) Line {
    std::array<float, payload> values;
    std::atomic<std::uint32_t> call;
  };
  using Box = std::array<Line, 128>;

  /// Full lines get their count as a constant, for the compiler to unroll.
  template <class Step>
  static void in_lines(std::size_t count, const Step& step) {
    std::size_t at = 0;
    for (; at + payload <= count; at += payload) {
      step(at, std::integral_constant<std::size_t, payload>());
    }
    if (at != count) step(at, count - at);
  }

  static void add_line(float* __restrict out, const float* a, const float* b, std::size_t count) {
    for (std::size_t i = 0; i != count; ++i) out[i] = a[i] + b[i];
  }

  std::span<Box> boxes_ = map_shared<Box>(4);
  std::uint32_t calls_ = 0;
};

/// Each rank passes its whole input through a slot. The two swap slots at every step, so a rank
/// writes the lines that it has just read, and which the partner has finished with.
template <bool Prefetch>
void sum_whole_through_slots(Team& team, Arrays own, std::size_t piece, std::size_t& turn) {
  for (std::size_t at = 0; at < own.count; at += piece) {
    const std::size_t count = std::min(piece, own.count - at);
    copy<Prefetch>(team.slot((team.rank + turn) % 2), own.in + at, count);
    team.meet_partner();
    add<Prefetch>(own.out + at, own.in + at, team.slot((team.rank + ++turn) % 2), count);
  }
}

/// The part of an array that one of two ranks sums.
struct Half {
  Half(std::size_t count, std::size_t rank)
      : begin(rank * (count / 2)), end(rank == 0 ? count / 2 : count) {}

  /// The length of the piece that starts `offset` floats in.
  [[nodiscard]] std::size_t length(std::size_t offset, std::size_t piece) const {
    return std::min(piece, end - std::min(end, begin + offset));
  }

  std::size_t begin;
  std::size_t end;
};

/// Each rank puts the partner's half in its slot, where the partner turns it into the sum.
template <bool Prefetch>
void sum_halves_in_slots(Team& team, Arrays own, std::size_t piece) {
  const Half mine(own.count, team.rank);
  const Half theirs(own.count, 1 - team.rank);
  float* slot = team.slot(team.rank);
  copy<Prefetch>(slot, own.in + theirs.begin, theirs.length(0, piece));
  for (std::size_t at = 0; 2 * at < own.count; at += piece) {
    team.meet_partner();
    add_in_slot<Prefetch>(own.out + mine.begin + at, team.slot(1 - team.rank),
                          own.in + mine.begin + at, mine.length(at, piece));
    team.meet_partner();
    float* out = own.out + theirs.begin + at;
    const std::size_t next = theirs.length(at + piece, piece);
    if (next != 0) refill_slot<Prefetch>(out, slot, own.in + theirs.begin + at + piece, next);
    copy<Prefetch>(out + next, slot + next, theirs.length(at, piece) - next);
  }
}

/// For arrays in shared memory: each rank adds both inputs.
template <bool Prefetch>
void sum_whole_directly(Team& team, Arrays own, Arrays partner) {
  team.meet_partner();
  add<Prefetch>(own.out, own.in, partner.in, own.count);
  team.meet_partner();
}

/// For arrays in shared memory: each rank sums a half, and copies the other from the partner.
template <bool Prefetch>
void sum_halves_and_copy(Team& team, Arrays own, Arrays partner, std::size_t piece) {
  const Half mine(own.count, team.rank);
  const Half theirs(own.count, 1 - team.rank);
  team.meet_partner();
  for (std::size_t at = 0; 2 * at < own.count; at += piece) {
    const std::size_t summed = mine.begin + at;
    add<Prefetch>(own.out + summed, own.in + summed, partner.in + summed, mine.length(at, piece));
    team.meet_partner();
    const std::size_t copied = theirs.begin + at;
    copy<Prefetch>(own.out + copied, partner.out + copied, theirs.length(at, piece));
  }
  team.meet_partner();
}

}  // namespace bare
