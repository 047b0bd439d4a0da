#pragma once

#include <any>
#include <cstddef>
#include <span>
#include <utility>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/types.hpp>
#include <vector>

namespace uvcoll {

/// An owned buffer of numbers whose type and shape are known at run time.
class UVCOLL_PUBLIC Array {
 public:
  static constexpr std::size_t max_dimensions = 64;

  /// No elements: what a rank that is not the root passes to `broadcast`.
  Array() = default;

  /// Takes `values`, whose number must be the product of `shape`.
  template <Number T>
  Array(std::vector<T> values, std::vector<std::size_t> shape)
      : dtype_(dtype_of<T>),
        shape_(std::move(shape)),
        storage_(std::move(values)),
        view_(&view_as<T>) {
    check_shape();
  }

  [[nodiscard]] static Array zeros(DType type, std::vector<std::size_t> shape);

  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] const std::vector<std::size_t>& shape() const noexcept { return shape_; }
  [[nodiscard]] std::size_t size() const noexcept { return bytes().size() / size_of(dtype_); }

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return view_(storage_); }
  [[nodiscard]] std::span<std::byte> bytes() noexcept { return view_(storage_); }

  /// The elements. A `UsageError` unless `T` is the array's type.
  template <Number T>
  [[nodiscard]] std::span<T> values() {
    check_type(dtype_of<T>);
    return {reinterpret_cast<T*>(bytes().data()), size()};
  }

  template <Number T>
  [[nodiscard]] std::span<const T> values() const {
    check_type(dtype_of<T>);
    return {reinterpret_cast<const T*>(bytes().data()), size()};
  }

 private:
  template <class T>
  static std::span<std::byte> view_as(std::any& storage) noexcept {
    auto* values = std::any_cast<std::vector<T>>(&storage);
    if (values == nullptr) return {};
    return std::as_writable_bytes(std::span(values->data(), values->size()));
  }

  void check_shape() const;
  void check_type(DType wanted) const;

  DType dtype_ = DType::float32;
  std::vector<std::size_t> shape_{0};
  mutable std::any storage_;  // The vector that was given, so that taking it copies nothing.
  std::span<std::byte> (*view_)(std::any&) noexcept = &view_as<std::byte>;
};

}  // namespace uvcoll
