#pragma once

#include <uvcoll/options.hpp>

#include "loop/rank_state.hpp"

namespace uvcoll::detail {

bool parse_switch(std::string_view setting, std::string_view text);

/// From `UVCOLL_LOG` and `UVCOLL_TRACE`. Throws a `UsageError` for a bad one.
DiagnosticSettings diagnostics_from_env();

/// Sets the field called `name` from `text`, which is spelled as in its variable.
void parse_option(Options& options, std::string_view name, std::string_view text);

/// Throws a `UsageError` for options that cannot be met.
void check_options(const Options& options);

}  // namespace uvcoll::detail
