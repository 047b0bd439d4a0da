#pragma once

#include <string>

#include "loop/log.hpp"

namespace uvcoll::detail {

/// What a rank is to tell about itself.
struct Diagnostics {
  LogLevel log_level = LogLevel::warn;
  std::string trace_path;  // Empty for no trace.
};

}  // namespace uvcoll::detail
