#pragma once

#include <functional>
#include <string_view>
#include <uvcoll/detail/export.hpp>

namespace uvcoll {

enum class LogLevel { debug, info, warn, error };  // NOLINT(performance-enum-size)

/// Sends the process's log to `handler`, or to standard error again if that is empty. `UVCOLL_LOG`
/// sets the level. The handler may run on any thread, on several at once, and must not wait for a
/// future.
UVCOLL_EXPORT void set_log_handler(std::function<void(LogLevel, std::string_view)> handler);

}  // namespace uvcoll
