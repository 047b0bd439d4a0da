#pragma once

#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>
#include <uvcoll/detail/export.hpp>

#pragma GCC visibility push(hidden)

namespace uvcoll {

namespace detail {
/// How many of `length` elements such a view holds. Throws a `UsageError` if there is no such view.
UVCOLL_EXPORT std::size_t strided_size(std::size_t length, std::size_t stride, std::size_t block);
}  // namespace detail

/// The first `block` of every `stride` elements, such as a column of a grid. Any borrowing call
/// takes one, and sees its elements as if they lay side by side.
template <class T>
class UVCOLL_PUBLIC Strided : public std::ranges::view_base {
 public:
  using value_type = std::remove_const_t<T>;

  /// The last block is short if `elements` end inside it.
  Strided(std::span<T> elements, std::size_t stride, std::size_t block = 1)
      : data_(elements.data()),
        size_(detail::strided_size(elements.size(), stride, block)),
        stride_(stride),
        block_(block) {}

  [[nodiscard]] T* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t stride() const noexcept { return stride_; }
  [[nodiscard]] std::size_t block() const noexcept { return block_; }

  T& operator[](std::size_t i) const noexcept {
    return data_[(i / block_ * stride_) + (i % block_)];
  }

 private:
  T* data_;
  std::size_t size_;
  std::size_t stride_;
  std::size_t block_;
};

/// `elements` is a span, or a contiguous container by name.
template <std::ranges::contiguous_range Range>
  requires std::ranges::borrowed_range<Range>
auto strided(Range&& elements, std::size_t stride, std::size_t block = 1) {
  using T = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
  return Strided<T>({std::data(elements), std::size(elements)}, stride, block);
}

}  // namespace uvcoll

#pragma GCC visibility pop
