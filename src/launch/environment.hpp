#pragma once

#include <optional>
#include <string_view>
#include <uvcoll/options.hpp>

#include "loop/diagnostics.hpp"

namespace uvcoll::detail {

/// An environment variable, unless it is unset or empty.
std::optional<std::string_view> variable(const char* name);

/// From `UVCOLL_LOG` and `UVCOLL_TRACE`. Throws a `UsageError` for a bad one.
Diagnostics diagnostics_from_env();

/// Throws a `UsageError` for options that cannot be met.
void check_options(const Options& options);

}  // namespace uvcoll::detail
