#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace uvcoll::detail {

/// Consecutive ranks of a group that share memory. The first is their leader.
struct Node {
  int first = 0;
  int end = 1;

  [[nodiscard]] int size() const noexcept { return end - first; }
  [[nodiscard]] bool has(int rank) const noexcept { return rank >= first && rank < end; }
};

/// How a group's ranks fall into nodes.
class Nodes {
 public:
  /// Each rank is a node by itself.
  explicit Nodes(int world = 1) : count_(world) {}

  /// Node i runs from `firsts[i]` to `firsts[i + 1]`. The list must outlive this.
  explicit Nodes(std::span<const int> firsts)
      : count_(static_cast<int>(firsts.size()) - 1), firsts_(firsts.data()) {}

  [[nodiscard]] int count() const noexcept { return count_; }
  [[nodiscard]] int wrap(int i) const noexcept { return ((i % count_) + count_) % count_; }

  /// The first rank of node i; for i one past the last, the world.
  [[nodiscard]] int first(int i) const noexcept { return firsts_ == nullptr ? i : firsts_[i]; }

  /// Node i (mod `count`).
  Node operator[](int i) const noexcept { return {first(wrap(i)), first(wrap(i) + 1)}; }

  [[nodiscard]] int index_of(int rank) const noexcept {
    if (firsts_ == nullptr) return rank;
    return static_cast<int>(std::upper_bound(firsts_, firsts_ + count_, rank) - firsts_) - 1;
  }

  [[nodiscard]] int smallest() const noexcept {
    int size = first(1);
    for (int i = 1; i != count_; ++i) size = std::min(size, first(i + 1) - first(i));
    return size;
  }

  [[nodiscard]] int largest() const noexcept {
    int size = first(1);
    for (int i = 1; i != count_; ++i) size = std::max(size, first(i + 1) - first(i));
    return size;
  }

 private:
  int count_;
  const int* firsts_ = nullptr;
};

}  // namespace uvcoll::detail
