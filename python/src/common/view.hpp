#pragma once

#include <cstddef>
#include <vector>

namespace uvcoll::python {

/// The elements of an array or a tensor, with any strides. Copying them needs no GIL.
class View {
 public:
  /// A single element.
  View(void* data, std::size_t element_bytes)
      : data_(static_cast<std::byte*>(data)), block_(element_bytes) {}

  /// Repeats all so far, `step` bytes apart. So the last dimension is added first.
  void repeat(std::size_t count, std::ptrdiff_t step);

  [[nodiscard]] std::size_t bytes() const noexcept;
  /// Whether a step of zero puts several elements in one place.
  [[nodiscard]] bool has_aliases() const noexcept;

  /// Copies the elements in logical order.
  void pack(std::byte* to) const noexcept;
  void unpack(const std::byte* from) const noexcept;

 private:
  struct Axis {
    std::size_t count;
    std::ptrdiff_t step;
  };

  template <class Copy>
  void for_each_block(Copy copy) const noexcept;
  template <class Visit>
  void walk(std::byte* first, std::size_t axes, Visit& visit) const noexcept;

  std::byte* data_;
  std::size_t block_;  // Bytes that lie side by side.
  std::vector<Axis> axes_;
};

}  // namespace uvcoll::python
