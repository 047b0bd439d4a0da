#pragma once

#include <uvcoll/detail/call.hpp>

namespace uvcoll::detail {

/// Throws a `UsageError` for anything wrong with a call that this rank can see by itself.
void validate(const Call& call, int rank, int world);

}  // namespace uvcoll::detail
