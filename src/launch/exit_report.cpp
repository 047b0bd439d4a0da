#include "launch/exit_report.hpp"

#include <fmt/format.h>

#include <map>
#include <vector>

#include "base/text.hpp"

namespace uvcoll::detail {
namespace {

/// Null if the rank to blame left cleanly, or had to be stopped.
const RankOutcome* culprits_own_fault(const JobOutcome& job) {
  const RankOutcome& outcome = job.ranks[static_cast<std::size_t>(job.cause->rank)];
  return outcome.fault && !outcome.stopped_by_us ? &outcome : nullptr;
}

std::string cause_of(const JobOutcome& job) {
  const Failure& cause = *job.cause;
  std::string text = cause.message;
  if (const RankOutcome* culprit = culprits_own_fault(job)) {
    const std::string end = fmt::format("rank {} {}", cause.rank, *culprit->fault);
    if (end != text) text += "\n  " + end;
  }
  return text;
}

std::string consequences_of(const JobOutcome& job) {
  std::map<std::string, std::vector<int>> ranks_by_fate;
  for (int rank = 0; const RankOutcome& outcome : job.ranks) {
    if (outcome.fault && !outcome.was_lost && &outcome != culprits_own_fault(job)) {
      ranks_by_fate[outcome.stopped_by_us ? "was stopped by uvcoll run" : *outcome.fault].push_back(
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

int status_of(const JobOutcome& job) {
  if (job.interrupt) return Exit{.signal = *job.interrupt}.shell_status();
  if (job.timeout) return timed_out_status;
  if (!job.cause) return 0;
  const RankOutcome* culprit = culprits_own_fault(job);
  return culprit != nullptr ? culprit->exit.shell_status() : 1;
}

std::string summary_of(const JobOutcome& job) {
  std::string text;
  for (const LostRank& loss : job.losses) text += fmt::format("uvcoll run: {}\n", loss.describe());
  if (job.interrupt) {
    text += fmt::format("uvcoll run: ended the job on {}\n", describe_signal(*job.interrupt));
  } else if (job.timeout) {
    text += fmt::format("uvcoll run: timed out: {}\n", *job.timeout);
  } else if (job.cause) {
    text += fmt::format("uvcoll run: first cause: {}\n{}", cause_of(job), consequences_of(job));
  }
  return text;
}

}  // namespace uvcoll::detail
