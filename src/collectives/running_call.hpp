#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "collectives/cached_plan.hpp"
#include "collectives/peer_stream.hpp"
#include "collectives/signature.hpp"
#include "collectives/trace_track.hpp"

namespace uvcoll::detail {

/// A peer whose header is not the one that this call expects.
struct Disagreement {
  int peer;
  Signature expected;
  Signature received;
};

/// What an `Execution` shares with the two kinds of transfers.
struct RunningCall {
  [[nodiscard]] std::size_t width_of(Buffer buffer) const noexcept {
    return cached->widths[static_cast<std::size_t>(buffer)];
  }

  [[nodiscard]] MutableBytes bytes_in(Region region) const noexcept {
    const std::size_t width = width_of(region.buffer);
    return {buffers[static_cast<std::size_t>(region.buffer)] + (region.begin * width),
            region.count * width};
  }

  /// The signature's count between this rank and `peer`, whose part is one of `chunks`.
  [[nodiscard]] std::uint64_t count_for(int peer, const Chunks& chunks) const noexcept {
    const bool pairwise =
        signature.count == Signature::pairwise_count && signature.kind != Kind::close;
    return pairwise ? chunks[peer].size() : signature.count;
  }

  [[nodiscard]] Signature header_for(int peer, const Chunks& chunks) const noexcept {
    Signature header = signature;
    header.count = count_for(peer, chunks);
    return header;
  }

  void count_sent(std::size_t bytes) noexcept { bytes_sent += cached->is_payload ? bytes : 0; }

  /// Adds up `count` elements of `fold` from `first` on. `operands` point at those, and are spent.
  void reduce(const Fold& fold, std::span<const std::byte*> operands, Output out, std::size_t first,
              std::size_t count) const {
    Reduction& reduction = cached->reduction;
    const bool complete = fold.sum == Sum::complete;
    if (fold.adds == Fold::Adds::left_to_right) {
      reduction.apply(out, operands, count, complete);
    } else if (fold.adds == Fold::Adds::pairwise) {
      reduction.apply_pairwise(out, operands, cached->plan.ranks(fold), count, complete, {});
    } else {
      const std::size_t begin = fold.position + first;
      reduction.apply_in_ring_order(out, operands, {begin, begin + count}, cached->input.chunks);
    }
  }

  /// The same for a whole fold of 16-bit floats that has to do with `partial`.
  [[gnu::noinline]] void reduce_in_float(const Fold& fold, std::span<const std::byte*> operands,
                                         std::byte* out) const {
    const Reduction::InFloat which{
        .first = cached->plan.operands(fold).front().region.buffer == Buffer::partial,
        .out = fold.into.buffer == Buffer::partial};
    const bool complete = fold.sum == Sum::complete;
    if (fold.adds == Fold::Adds::pairwise && operands.size() > 1) {
      cached->reduction.apply_pairwise({out}, operands, cached->plan.ranks(fold), fold.into.count,
                                       complete, which);
    } else {
      cached->reduction.apply_in_float(out, operands, fold.into.count, complete, which);
    }
  }

  template <class Attempt>
  bool traced(TraceTrack::Work work, Attempt attempt) {
    const std::uint64_t before = progress;
    const TraceTrack::Time since = track != nullptr ? track->now() : 0;
    const bool done = attempt();
    if (track != nullptr && progress != before) track->worked(work, since, progress - before);
    return done;
  }

  Signature signature;
  CachedPlan* cached = nullptr;
  std::array<std::byte*, 4> buffers{};  // By `Buffer`.
  const Plan::Round* round = nullptr;
  TraceTrack* track = nullptr;

  std::uint64_t progress = 0;
  std::uint64_t bytes_sent = 0;
  std::optional<Disagreement> disagreement;
};

}  // namespace uvcoll::detail
