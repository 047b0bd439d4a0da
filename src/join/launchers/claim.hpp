#pragma once

#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// A launcher starts one process as one rank, so a second job in its name would mix with the first.
/// This throws a `UsageError` while an earlier claim is open: one by any copy of the library in
/// this process, or the one that was open in the parent when this process was forked.
Descriptor claim_launchers_job();

}  // namespace uvcoll::detail
