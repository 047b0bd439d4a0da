#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <uvcoll/errors.hpp>
#include <uvcoll/strided.hpp>

namespace uvcoll::detail {

std::size_t strided_size(std::size_t length, std::size_t stride, std::size_t block) {
  // As signed numbers, which is what the caller is likely to have had.
  const auto signed_stride = static_cast<std::ptrdiff_t>(stride);
  const auto signed_block = static_cast<std::ptrdiff_t>(block);
  if (signed_stride < 1) {
    throw UsageError(fmt::format("strided: the stride is {}, not 1 or more", signed_stride));
  }
  if (signed_block < 1 || block > stride) {
    throw UsageError(fmt::format("strided: the block length is {}, not from 1 to the stride, {}",
                                 signed_block, stride));
  }
  return (length / stride * block) + std::min(length % stride, block);
}

}  // namespace uvcoll::detail
