#include "launch/run_summary.hpp"

#include <fmt/core.h>

#include <map>
#include <vector>

namespace uvcoll::detail {

namespace {

/// Null if the rank to blame left cleanly, or had to be stopped.
const Ending* culprits_own_fault(const Verdict& verdict) {
  const Ending& ending = verdict.endings[static_cast<std::size_t>(verdict.cause->rank)];
  return ending.fault && !ending.stopped_by_us ? &ending : nullptr;
}

std::string cause_of(const Verdict& verdict) {
  const Failure& cause = *verdict.cause;
  std::string text = cause.message;
  if (const Ending* culprit = culprits_own_fault(verdict)) {
    const std::string end = fmt::format("rank {} {}", cause.rank, *culprit->fault);
    if (end != text) text += "\n  " + end;
  }
  return text;
}

std::string consequences_of(const Verdict& verdict) {
  std::map<std::string, std::vector<int>> ranks_by_fate;
  for (int rank = 0; const Ending& ending : verdict.endings) {
    if (ending.fault && &ending != culprits_own_fault(verdict)) {
      ranks_by_fate[ending.stopped_by_us ? "was stopped by uvcoll run" : *ending.fault].push_back(
          rank);
    }
    ++rank;
  }
  std::string text;
  for (const auto& [fate, ranks] : ranks_by_fate) {
    text += fmt::format("uvcoll run: as a consequence, {}: {}\n", list_ranks(ranks), fate);
  }
  return text;
}

}  // namespace

int status_of(const Verdict& verdict) {
  if (verdict.interrupt) return Exit{.signal = *verdict.interrupt}.shell_status();
  if (verdict.timeout) return timed_out_status;
  if (!verdict.cause) return 0;
  const Ending* culprit = culprits_own_fault(verdict);
  return culprit != nullptr ? culprit->exit.shell_status() : 1;
}

std::string summary_of(const Verdict& verdict) {
  if (verdict.interrupt) {
    return fmt::format("uvcoll run: ended the job on {}\n", describe_signal(*verdict.interrupt));
  }
  if (verdict.timeout) return fmt::format("uvcoll run: timed out: {}\n", *verdict.timeout);
  if (!verdict.cause) return {};
  return fmt::format("uvcoll run: first cause: {}\n{}", cause_of(verdict),
                     consequences_of(verdict));
}

}  // namespace uvcoll::detail
