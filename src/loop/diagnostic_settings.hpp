#pragma once

#include <string>

#include "base/log.hpp"

namespace uvcoll::detail {

/// What a rank is to tell about itself.
struct DiagnosticSettings {
  LogLevel log_level = LogLevel::warn;
  std::string trace_path;  // Empty for no trace.
};

}  // namespace uvcoll::detail
