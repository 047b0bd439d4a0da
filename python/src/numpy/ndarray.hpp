#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <uvcoll/detail/call.hpp>
#include <vector>

#include "common/view.hpp"

namespace uvcoll::python {

namespace nb = nanobind;

using Shape = std::vector<std::size_t>;

/// What is written in Python: `uvcoll._support`.
nb::object support(const char* name);

/// Whether it is a number of Python's or a scalar of NumPy's.
bool is_single_value(nb::handle given);

/// The memory of a DLPack tensor of bfloat16, which NumPy refuses, as uint16. Otherwise None.
nb::object bfloat16_bits(nb::handle given);

/// Names an argument in errors.
struct Argument {
  [[noreturn]] void refuse(std::string_view reason) const;

  std::string_view call;
  std::string_view name;
};

/// A NumPy array of elements that can travel.
class NdArray {
 public:
  static void import_numpy();

  /// The memory of anything with the buffer protocol or DLPack, or else an array of its values.
  static NdArray to_read(nb::handle given, const Argument& argument);
  static NdArray to_write(nb::handle given, const Argument& argument);

  /// Over memory that `owner` keeps. `like` tells the type of opaque elements, if there is one.
  static NdArray over(void* data, std::shared_ptr<void> owner, detail::Element element,
                      const Shape& shape, const NdArray& like = {});

  NdArray() = default;

  explicit operator bool() const noexcept { return object_.is_valid(); }
  [[nodiscard]] const nb::object& object() const noexcept { return object_; }

  [[nodiscard]] detail::Element element() const noexcept { return element_; }
  [[nodiscard]] std::string type_name() const;
  [[nodiscard]] bool has_type_of(const NdArray& other) const;

  [[nodiscard]] void* data() const noexcept;
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] std::span<const std::size_t> shape() const noexcept;
  /// The first dimension. A single value is one row.
  [[nodiscard]] std::size_t rows() const noexcept { return shape().empty() ? 1 : shape().front(); }
  [[nodiscard]] std::size_t row_size() const noexcept;
  [[nodiscard]] Shape shape_with(std::size_t rows) const;

  /// Whether the library can use its memory as it is.
  [[nodiscard]] bool is_packed() const noexcept;
  [[nodiscard]] View view() const;

  /// A new array of the same type, with no values yet.
  [[nodiscard]] NdArray blank(std::span<const std::size_t> shape) const;
  [[nodiscard]] NdArray copy() const;
  [[nodiscard]] NdArray packed() const { return is_packed() ? *this : copy(); }

 private:
  NdArray(nb::object object, detail::Element element)
      : object_(std::move(object)), element_(element) {}
  NdArray(nb::object object, const Argument& argument);

  nb::object object_;
  detail::Element element_;
};

}  // namespace uvcoll::python
