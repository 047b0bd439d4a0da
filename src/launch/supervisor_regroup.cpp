// How a supervised job goes on without a rank. The supervisor sees every exit, and so is the only
// voter: the next job has the ranks that ask for a place in it, once all others have ended or are
// too late.

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <iterator>
#include <ranges>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/text.hpp"
#include "engine/timeouts.hpp"
#include "launch/supervisor.hpp"

namespace uvcoll::detail {
namespace {

/// How long ranks that were left out may go on, once all the others have ended.
constexpr std::chrono::milliseconds time_for_stragglers{10'000};

Deadline deadline_for(const JoinRequest& request) {
  return request.join_timeout == no_limit ? Deadline() : deadline_in(request.join_timeout);
}

}  // namespace

std::optional<RankSetup> Supervisor::admit_survivor(const JoinRequest& request, pid_t process) {
  using Purpose = JoinRequest::Purpose;
  const int origin = request.rank;
  SupervisedRank& rank = at(origin);
  // A rank's program may outlive the script that was started for it.
  const bool is_stale = request.purpose != Purpose::init &&
                        (rank.is_new || request.generation != rank.job->generation());
  if (request.purpose > Purpose::regroup) {
    if (is_stale) return std::nullopt;
    rank.has_withdrawn = true;
    rank.has_closed = request.purpose == Purpose::has_closed;
    return std::nullopt;
  }
  if (is_stale || !rank.process.running() || rank.standing == Standing::left_out) {
    throw Error("this rank was left out: it came too late, and the others have gone on");
  }
  if (decided()) {
    throw Error("the job is being ended" + (outcome_.cause ? ": " + outcome_.cause->message : ""));
  }
  if (rank.standing == Standing::admitted) {
    rank.standing = Standing::member;
    rank.is_new = false;
    RankSetup setup = enter(origin, jobs_.at(rank.job->generation() + 1), process);
    if (setup.given_origin) setup.given_origin->job = regrouping_.first_job;
    return setup;
  }
  if (rank.job != newest_job()) {
    throw Error("this rank was left out: the others have called uvcoll::init() again");
  }
  if (request.purpose == Purpose::regroup && !is_regrouping_) start_regrouping(request);
  if (!rank.is_to_be_replaced) {
    rank.standing = Standing::waiting;
    rank.regroups_by.reset();
  }
  return std::nullopt;
}

void Supervisor::start_regrouping(const JoinRequest& request) {
  SupervisedJob& job = *newest_job();
  const int rank = rank_of(request.rank);
  read_control(job, rank);  // It has the cause, if this rank found that.
  fail(job, fault_of(rank, "has called regroup"));
  regrouping_ = request;
  is_regrouping_ = true;
  for (const int member : job.origins()) at(member).regroups_by = deadline_for(request);
}

void Supervisor::check_may_init_again(int origin) {
  const SupervisedRank& rank = at(origin);
  if (rank.job->has_died(rank_of(origin))) {
    throw UsageError("this rank's last program has died, and its job may go on without it");
  }
  if (rank.standing != Standing::member || (is_regrouping_ && rank.job == newest_job())) {
    throw UsageError("this rank's last job has failed, and the other ranks have called regroup");
  }
}

/// A departure is announced only once an exit has had time to show.
void Supervisor::notice_deaths_in_scripts() {
  SupervisedJob& job = *newest_job();
  for (int rank = 0; rank != job.world(); ++rank) {
    SupervisedRank& script = at(job.origin_of(rank));
    if (!job.has_departed(rank) || !job.has_died(rank) || !script.process.running() ||
        script.is_new) {
      continue;
    }
    script.has_withdrawn = true;
    fail(job, fault_of(rank, "died: it ended without closing"));
  }
}

/// True once there is an answer for those that wait.
bool Supervisor::advance_regrouping() {
  const SharedJob failed = newest_job();
  const auto awaited = std::ranges::count_if(
      failed->origins(), [this](int origin) { return !decided() && is_awaited(origin); });
  if (awaited != 0) return false;

  std::vector<int> origins;
  std::ranges::copy_if(failed->origins(), std::back_inserter(origins),
                       [this](int origin) { return at(origin).standing == Standing::waiting; });
  // New processes alone would only start afresh.
  const bool any_is_old =
      std::ranges::any_of(origins, [this](int origin) { return !at(origin).is_new; });
  const auto left = std::ranges::count_if(failed->origins(), [&](int origin) {
    const SupervisedRank& rank = at(origin);
    return any_is_old && (rank.standing == Standing::waiting || has_finished(rank));
  });
  if (left < policy_.survival.min_ranks) end_for_lack_of_ranks(static_cast<int>(left));

  is_regrouping_ = false;
  for (SupervisedRank& rank : ranks_) rank.regroups_by.reset();
  if (decided()) return true;
  for (const int origin : origins) at(origin).standing = Standing::admitted;
  add_job(std::move(origins));
  return true;
}

/// Whether the next job must still wait for this rank. One that it need not is left out.
bool Supervisor::is_awaited(int origin) {
  SupervisedRank& rank = at(origin);
  if (rank.standing == Standing::left_out) return false;
  if (rank.standing == Standing::waiting && rank.process.running()) return false;
  if (rank.process.running() ? is_worth_waiting_for(origin) : is_replaced(origin)) return true;
  rank.standing = Standing::left_out;
  rank.regroups_by.reset();
  return false;
}

/// For a rank that runs, and has not come.
bool Supervisor::is_worth_waiting_for(int origin) {
  SupervisedRank& rank = at(origin);
  if (has_finished(rank)) return false;
  const bool is_late = expires(rank.regroups_by);
  if (rank.has_withdrawn && rank.job == newest_job() && !rank.is_to_be_replaced) {
    // It may be about to exit with an error, and could then be replaced.
    if (!is_late && replacements_made_ < policy_.survival.replacements) return true;
    note_loss(origin,
              rank.job->has_died(rank_of(origin)) ? "died inside its script" : "left the job");
    return false;
  }
  if (!is_late) return true;
  // If it is late a second time, it has not even died.
  const bool makes_way = !rank.is_to_be_replaced && take_replacement(rank);
  note_loss(origin, fmt::format("did not call {} within {}", rank.is_new ? "init" : "regroup",
                                describe(regrouping_.join_timeout)));
  if (!makes_way) return false;
  rank.process.signal(SIGKILL);
  rank.regroups_by = deadline_for(regrouping_);
  return true;
}

/// For a rank that has ended. One that has ended well would only do its work again.
bool Supervisor::is_replaced(int origin) {
  SupervisedRank& rank = at(origin);
  if (has_finished(rank)) return false;
  if (!rank.is_to_be_replaced && rank.outcome.fault) take_replacement(rank);
  note_loss(origin, rank.outcome.fault.value_or("had ended"));
  if (!rank.is_to_be_replaced) return false;
  try {
    rank = {.process = policy_.survival.start_replacement(origin),
            .report = nullptr,
            .job = newest_job(),
            .regroups_by = deadline_for(regrouping_),
            .is_replacement = true,
            .is_new = true};
    return true;
  } catch (const Error& error) {
    policy_.survival.tell(fmt::format("rank {} could not be replaced: {}", origin, error.what()));
    for (LostRank& loss : outcome_.losses | std::views::reverse) {
      if (loss.rank == origin && std::exchange(loss.replaced, false)) break;
    }
    return false;
  }
}

void Supervisor::note_loss(int origin, std::string fate) {
  SupervisedRank& rank = at(origin);
  if (std::exchange(rank.outcome.was_lost, true)) return;
  outcome_.losses.push_back({origin, std::move(fate), rank.is_to_be_replaced});
  policy_.survival.tell(
      fmt::format("{} rank {}", rank.is_to_be_replaced ? "replacing" : "going on without", origin));
}

bool Supervisor::take_replacement(SupervisedRank& rank) {
  rank.is_to_be_replaced = replacements_made_ < policy_.survival.replacements;
  if (rank.is_to_be_replaced) ++replacements_made_;
  return rank.is_to_be_replaced;
}

/// So that the others need not work on until they regroup, only to be refused.
void Supervisor::check_enough_are_left() {
  int left = policy_.survival.replacements - replacements_made_;
  for (const int origin : newest_job()->origins()) {
    const SupervisedRank& rank = at(origin);
    const bool is_lost = rank.standing == Standing::left_out || rank.outcome.fault;
    if (rank.is_to_be_replaced || has_finished(rank) || !is_lost) ++left;
  }
  if (left < policy_.survival.min_ranks) end_for_lack_of_ranks(left);
}

void Supervisor::end_for_lack_of_ranks(int left) {
  const SupervisedJob& job = *newest_job();
  if (decided() || !job.failure()) return;
  if (left != 0) {
    policy_.survival.tell(fmt::format("{} left, and --min-ranks is {}",
                                      left == 1 ? "1 rank is" : fmt::format("{} ranks are", left),
                                      policy_.survival.min_ranks));
  }
  end_all(job, *job.failure());
}

void Supervisor::end_those_left_out() {
  const auto goes_on = [](const SupervisedRank& rank) {
    return rank.process.running() && (rank.standing != Standing::left_out || rank.has_withdrawn);
  };
  if (decided() || std::ranges::any_of(ranks_, goes_on)) return;
  // The job itself has not outlasted its limit.
  const Deadline end =
      earlier(deadline_in(std::max(time_for_stragglers, policy_.grace.value_or(no_limit))),
              std::exchange(times_out_at_, std::nullopt));
  for (SupervisedRank& rank : ranks_) {
    if (!rank.outcome.stopped_by_us) rank.kill_at = earlier(rank.kill_at, end);
  }
}

void Supervisor::judge_last_job() {
  const SupervisedJob& job = *newest_job();
  if (!job.failure()) {
    // A rank whose close had succeeded was no loss to the others, so its own end counts.
    for (int origin = 0; origin != world() && !outcome_.cause; ++origin) {
      const RankOutcome& rank = at(origin).outcome;
      if (!rank.fault || rank.was_lost) continue;
      outcome_.cause = fault_of(origin, *rank.fault);
    }
    return;
  }
  // Programs that make their own jobs, as PyTorch's do, regroup out of sight. The ranks that went
  // on are then the last to end.
  if (job.generation() == 0 && !job.any_has_joined() && last_exit_was_clean_) {
    for (int origin = 0; const SupervisedRank& rank : ranks_) {
      if (rank.outcome.fault) outcome_.losses.push_back({origin, *rank.outcome.fault});
      ++origin;
    }
    return;
  }
  end_all(job, *job.failure());
}

}  // namespace uvcoll::detail
