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

/// What Linux rounds `wanted` up to. If this user may not have it, a `UsageError` names `setting`.
std::size_t real_pipe_capacity(std::size_t wanted, std::string_view setting = "pipe_bytes");

}  // namespace uvcoll::detail
