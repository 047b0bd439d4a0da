#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "collectives/signature.hpp"

namespace uvcoll::detail {

/// A group's latest collectives, to show both sides of a mismatch that comes to light late, and a
/// digest of them all, so that none escapes its close.
class CallHistory {
 public:
  CallHistory() { calls_.reserve(kept); }

  void add(const Signature& call) {
    if (calls_.size() < kept) {
      calls_.push_back(call);
    } else {
      calls_[size_ % kept] = call;
    }
    ++size_;
    for (const auto word : std::bit_cast<std::array<std::uint64_t, 4>>(call)) {
      digest_ = mix(digest_, word);
    }
  }

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  [[nodiscard]] std::uint64_t digest() const noexcept { return digest_; }

  /// Null if that call has not been made, or has been forgotten.
  [[nodiscard]] const Signature* find(std::uint64_t sequence) const noexcept {
    const bool known = sequence != 0 && sequence <= size_ && size_ - sequence < kept;
    return known ? &calls_[(sequence - 1) % kept] : nullptr;
  }

  /// Up to `most` calls that end with call `last`, or with the latest if that is earlier.
  [[nodiscard]] std::vector<Signature> ending_at(std::uint64_t last, std::uint64_t most) const {
    last = std::min(last, size_);
    std::vector<Signature> calls;
    for (std::uint64_t sequence = last - std::min(last, most) + 1; sequence <= last; ++sequence) {
      if (const Signature* call = find(sequence)) calls.push_back(*call);
    }
    return calls;
  }

 private:
  static constexpr std::size_t kept = 1024;

  std::vector<Signature> calls_;
  std::uint64_t size_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace uvcoll::detail
