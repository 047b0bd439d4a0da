#pragma once

#include <uvcoll/detail/codec.hpp>

namespace uvcoll::detail {

template <class T>
Encoded encoded(const T& value) {
  Encoded bytes;
  encode(bytes, value);
  return bytes;
}

}  // namespace uvcoll::detail
