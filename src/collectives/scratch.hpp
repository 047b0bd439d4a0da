#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace uvcoll::detail {

/// Memory that a call needs only while it runs. A rank's groups take turns in it, so an idle one
/// holds none.
class Scratch {
 public:
  using Pool = std::vector<std::vector<std::byte>>;

  explicit Scratch(Pool& pool) : pool_(pool) {}

  std::byte* at_least(std::size_t bytes) {
    if (memory_.empty() && !pool_.empty()) {
      memory_ = std::move(pool_.back());
      pool_.pop_back();
    }
    if (memory_.size() < bytes) memory_.resize(bytes);
    return memory_.data();
  }

  void give_back() {
    if (memory_.empty()) return;
    if (pool_.size() < most_spare) pool_.push_back(std::move(memory_));
    memory_ = std::vector<std::byte>();
  }

  /// A pool that has room for this many never allocates.
  static constexpr std::size_t most_spare = 16;

 private:
  Pool& pool_;
  std::vector<std::byte> memory_;
};

}  // namespace uvcoll::detail
