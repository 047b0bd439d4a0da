#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "transport/link.hpp"

namespace uvcoll::detail {

struct PipeSettings {
  std::size_t capacity;
  bool capacity_is_required;  // Otherwise a pipe that may not grow stays as it is.
  bool zero_copy;
};

/// A non-blocking pipe. Large bodies go in with `vmsplice`, which saves one of two copies.
NewLink open_pipe_link(const PipeSettings& settings);
std::unique_ptr<LinkReader> join_pipe_link(std::vector<Descriptor> from_writer);

/// Throws a `UsageError` unless this user may make a pipe of that capacity.
void check_pipe_capacity(std::size_t capacity);

}  // namespace uvcoll::detail
