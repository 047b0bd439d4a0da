#include "base/log.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <thread>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "base/parse.hpp"
#include "base/process_hooks.hpp"

namespace uvcoll {

void set_log_handler(std::function<void(LogLevel, std::string_view)> handler) {
  using namespace detail;
  using namespace std::chrono_literals;
  const auto old = exchange_log_handler(
      handler ? std::make_shared<const LogHandler>(std::move(handler)) : nullptr);
  // The caller may go on to destroy what the old handler uses. But that may be waiting for the
  // caller, or be the caller.
  const auto give_up = Clock::now() + 1s;
  while (old.use_count() > 1 && Clock::now() < give_up) std::this_thread::sleep_for(100us);
}

namespace detail {

LogThreshold log_threshold_from_env() {
  static constexpr auto levels =
      name_list("trace", "debug", "info", "warn", "error", "critical", "off");
  return static_cast<LogThreshold>(
      parse_choice("UVCOLL_LOG", env_var("UVCOLL_LOG").value_or("warn"), levels));
}

void Log::write(LogLevel level, std::string_view text) const noexcept try {
  static_assert(static_cast<int>(LogThreshold::warn) == SPDLOG_LEVEL_WARN);
  const int severity = static_cast<int>(LogThreshold::debug) + static_cast<int>(level);
  if (severity < static_cast<int>(threshold ? *threshold : log_threshold_from_env())) return;
  if (const auto handler = log_handler()) {
    (*handler)(level, rank ? fmt::format("[rank {}] {}", *rank, text) : std::string(text));
    return;
  }
  // Writing to a pipe that nobody reads would end the process with SIGPIPE.
  if (pollfd stream{STDERR_FILENO, 0, 0}; ::poll(&stream, 1, 0) > 0) return;
  // A logger for each line shares no lock that a forked child could find held, and leaves the
  // application's own spdlog alone.
  spdlog::logger logger(rank ? fmt::format("uvcoll rank {}", *rank) : "uvcoll",
                        std::make_shared<spdlog::sinks::stderr_sink_st>());
  logger.set_pattern("[%H:%M:%S.%e] [%n] [%l] %v");
  logger.set_level(spdlog::level::trace);
  logger.log(static_cast<spdlog::level::level_enum>(severity), text);
} catch (...) {  // NOLINT(bugprone-empty-catch): a line that is lost is no reason to fail a job.
}

}  // namespace detail
}  // namespace uvcoll
