#pragma once

#include <uvcoll/detail/call.hpp>

#include "collectives/signature.hpp"

namespace uvcoll::detail {

void validate_collective(const Call& call, int rank, int world);
void validate_message(const Call& call, int rank, int world);

/// Throws a `UsageError` for anything wrong with a call that this rank can see by itself.
inline void validate(const Call& call, int rank, int world) {
  if (!is_message(call.kind)) {
    validate_collective(call, rank, world);
  } else if (call.peer < 0 || call.peer >= world || call.tag < 0) {
    validate_message(call, rank, world);
  }
}

}  // namespace uvcoll::detail
