#include <fmt/format.h>
#include <fmt/ranges.h>

#include <uvcoll/array.hpp>
#include <uvcoll/detail/codec.hpp>
#include <uvcoll/errors.hpp>

#include "base/bytes.hpp"
#include "collectives/length_checks.hpp"
#include "collectives/names.hpp"
#include "collectives/visit_dtype.hpp"

namespace uvcoll {

Array Array::zeros(DType type, std::vector<std::size_t> shape) {
  if (!detail::is_named(type)) {
    throw UsageError(fmt::format("Array: {} is not a DType", static_cast<int>(type)));
  }
  const std::size_t count = detail::element_count(shape).value_or(SIZE_MAX);
  if (count > detail::max_message_bytes / size_of(type)) {
    throw UsageError(fmt::format("Array: the shape [{}] is too large", fmt::join(shape, ", ")));
  }
  return detail::visit_dtype(
      type, [&]<class T>() { return Array(std::vector<T>(count), std::move(shape)); });
}

void Array::check_shape() const {
  if (shape_.size() > max_dimensions) {
    throw UsageError(fmt::format("Array: the shape has {} dimensions, and may have {}",
                                 shape_.size(), max_dimensions));
  }
  if (detail::element_count(shape_) != size()) {
    throw UsageError(
        fmt::format("Array: {} values do not fit the shape [{}]", size(), fmt::join(shape_, ", ")));
  }
}

void Array::check_type(DType wanted) const {
  if (wanted != dtype_) {
    throw UsageError(fmt::format("Array: asked for its values as {}, but it holds {}",
                                 to_string(wanted), to_string(dtype_)));
  }
}

namespace detail {

void Codec<Array>::encode(Encoded& out, const Array& array) {
  detail::encode(out, array.dtype());
  detail::encode(out, array.shape());
  detail::encode<std::uint64_t>(out, array.size());
  append(out, array.bytes());
}

Array Codec<Array>::decode(Reader& in) {
  const auto type = detail::decode<DType>(in);
  Reader::require(is_named(type));
  auto shape = detail::decode<std::vector<std::size_t>>(in);
  const std::size_t count = in.length(size_of(type));
  check_shape({element_of(type), count, shape});
  Array array = Array::zeros(type, std::move(shape));
  copy_bytes(array.bytes().data(), in.take(count * size_of(type)));
  return array;
}

}  // namespace detail

}  // namespace uvcoll
