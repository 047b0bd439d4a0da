#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <uvcoll/bounds.hpp>

namespace uvcoll::detail {

/// What `a` and `b` have in common; if nothing, an empty place within `a`.
inline Bounds overlap(Bounds a, Bounds b) noexcept {
  const std::size_t begin = std::clamp(b.begin, a.begin, a.end);
  return {begin, std::clamp(b.end, begin, a.end)};
}

/// `part`, counted from the beginning of `whole`.
inline Bounds within(Bounds whole, Bounds part) noexcept {
  return {part.begin - whole.begin, part.end - whole.begin};
}

/// How an array is cut into one chunk per rank.
class Chunks {
 public:
  Chunks() = default;

  /// Cut as `chunk_bounds` does.
  Chunks(std::size_t total, int parts) : total_(total), parts_(static_cast<std::size_t>(parts)) {}

  /// Chunk j runs from `offsets[j]` to `offsets[j + 1]`. The offsets must outlive this.
  explicit Chunks(std::span<const std::size_t> offsets)
      : total_(offsets.back()), parts_(offsets.size() - 1), offsets_(offsets.data()) {}

  [[nodiscard]] std::size_t total() const noexcept { return total_; }
  [[nodiscard]] bool even() const noexcept { return offsets_ == nullptr; }

  /// Where chunk j begins; for j one past the last, the end.
  [[nodiscard]] std::size_t offset(int j) const noexcept {
    const auto index = static_cast<std::size_t>(j);
    return even() ? (index * (total_ / parts_)) + std::min(index, total_ % parts_)
                  : offsets_[index];
  }

  Bounds operator[](int j) const noexcept { return {offset(j), offset(j + 1)}; }

  /// The chunk that holds an element.
  [[nodiscard]] int holding(std::size_t element) const noexcept {
    if (!even())
      return static_cast<int>(std::upper_bound(offsets_, offsets_ + parts_, element) - offsets_) -
             1;
    const std::size_t shorter = total_ / parts_;
    const std::size_t extra = total_ % parts_;
    return static_cast<int>(element < extra * (shorter + 1) ? element / (shorter + 1)
                                                            : (element - extra) / shorter);
  }

  [[nodiscard]] std::size_t longest() const noexcept {
    if (even()) return offset(1);
    std::size_t longest = 0;
    for (std::size_t j = 0; j != parts_; ++j) {
      longest = std::max(longest, offsets_[j + 1] - offsets_[j]);
    }
    return longest;
  }

 private:
  std::size_t total_ = 0;
  std::size_t parts_ = 1;
  const std::size_t* offsets_ = nullptr;
};

}  // namespace uvcoll::detail
