#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <uvcoll/log.hpp>

namespace uvcoll::detail {

/// The least that is worth logging, as `UVCOLL_LOG` names it.
enum class LogThreshold : std::uint8_t { trace, debug, info, warn, error, critical, off };

/// Throws a `UsageError` for a bad `UVCOLL_LOG`.
LogThreshold log_threshold_from_env();

/// A rank's log, which goes to the application's handler or to standard error. That handler may do
/// anything, so no lock may be held.
struct Log {
  void write(LogLevel level, std::string_view text) const noexcept;

  // Both are empty outside a job.
  std::optional<int> rank;
  std::optional<LogThreshold> threshold;
};

}  // namespace uvcoll::detail
