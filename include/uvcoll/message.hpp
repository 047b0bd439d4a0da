#pragma once

#include <cstddef>
#include <uvcoll/detail/export.hpp>
#include <vector>

namespace uvcoll {

/// What `Comm::recv_any` yields.
template <class T>
struct UVCOLL_PUBLIC Message {
  int source = 0;
  std::vector<T> values;
};

/// What `Comm::recv_any_into` yields.
struct UVCOLL_PUBLIC Received {
  int source = 0;
  std::size_t count = 0;  ///< Of elements.
};

}  // namespace uvcoll
