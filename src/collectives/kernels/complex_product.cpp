#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <uvcoll/detail/results.hpp>

#include "collectives/kernels/kernels.hpp"

namespace uvcoll::detail {
namespace {

template <class T>
T with_plain_nan(T value) {
  return std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
}

template <class T>
void multiply_complex(Output out, std::span<const std::byte* const> operands, std::size_t count,
                      int /*divisor*/) {
  using Value = std::complex<T>;
  for (std::size_t at = 0; at != count * sizeof(Value); at += sizeof(Value)) {
    auto product = load<Value>(operands[0] + at);
    for (const std::byte* other : operands.subspan(1)) product *= load<Value>(other + at);
    product = {with_plain_nan(product.real()), with_plain_nan(product.imag())};
    std::memcpy(out.data + at, &product, sizeof(Value));
    if (out.copy != nullptr) std::memcpy(out.copy + at, &product, sizeof(Value));
  }
}

}  // namespace

Kernel find_complex_product(DType part) {
  return part == DType::float32 ? multiply_complex<float> : multiply_complex<double>;
}

}  // namespace uvcoll::detail
