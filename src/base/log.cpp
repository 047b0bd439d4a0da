#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <string>

namespace uvcoll::detail {

Log::Log(int rank, LogLevel level)
    : logger_(std::make_shared<spdlog::logger>("uvcoll rank " + std::to_string(rank),
                                               std::make_shared<spdlog::sinks::stderr_sink_mt>())) {
  static_assert(static_cast<int>(LogLevel::warn) == SPDLOG_LEVEL_WARN &&
                static_cast<int>(LogLevel::off) == SPDLOG_LEVEL_OFF);
  logger_->set_pattern("[%H:%M:%S.%e] [%n] [%l] %v");
  logger_->set_level(static_cast<spdlog::level::level_enum>(level));
}

void Log::debug(std::string_view text) const { logger_->log(spdlog::level::debug, text); }
void Log::warn(std::string_view text) const { logger_->log(spdlog::level::warn, text); }
void Log::error(std::string_view text) const { logger_->log(spdlog::level::err, text); }

}  // namespace uvcoll::detail
