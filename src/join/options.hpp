#pragma once

#include <uvcoll/options.hpp>

#include "loop/rank_state.hpp"

namespace uvcoll::detail {

/// From `UVCOLL_LOG` and `UVCOLL_TRACE`. Throws a `UsageError` for a bad one.
DiagnosticSettings diagnostics_from_env();

/// Throws a `UsageError` for options that cannot be met.
void check_options(const Options& options);

}  // namespace uvcoll::detail
