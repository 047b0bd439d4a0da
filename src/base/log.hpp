#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace spdlog {
class logger;
}

namespace uvcoll::detail {

enum class LogLevel : std::uint8_t { trace, debug, info, warn, error, critical, off };

/// A rank's own logger, on standard error. It leaves the application's spdlog registry alone.
class Log {
 public:
  Log(int rank, LogLevel level);

  void debug(std::string_view text) const;
  void warn(std::string_view text) const;
  void error(std::string_view text) const;

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace uvcoll::detail
