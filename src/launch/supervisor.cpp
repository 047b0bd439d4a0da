#include "launch/supervisor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <numeric>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/interrupt.hpp"
#include "base/text.hpp"
#include "engine/timeouts.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// After a failure, the ranks have this long to see their errors and end by themselves.
constexpr auto time_to_notice = 250ms;
/// The rank to blame has longer, since only it can say what went wrong.
constexpr auto culprits_time = 1500ms;
constexpr auto check_every = 2ms;

/// Appends what the pipe holds now. False at its end.
bool read_some(const Descriptor& pipe, Encoded& into) {
  std::array<std::byte, 64 * KiB> buffer;  // NOLINT(*-member-init): only what is read is used.
  while (true) {
    const ssize_t count = ::read(pipe.get(), buffer.data(), buffer.size());
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    append(into, std::span(buffer).first(static_cast<std::size_t>(count)));
  }
}

void tell_cause(SupervisedJob& job, Failure cause) {
  cause.rank = job.rank_of(cause.rank).value_or(0);
  job.fail(std::move(cause));
}

}  // namespace

Supervisor::Supervisor(EventLoop& loop, std::vector<RankProcess> ranks, Policy policy,
                       Reception* reception)
    : loop_(loop), policy_(std::move(policy)), reception_(reception) {
  std::vector<int> origins(ranks.size());
  std::iota(origins.begin(), origins.end(), 0);
  const SharedJob& job = add_job(std::move(origins));
  ranks_.reserve(ranks.size());
  for (RankProcess& rank : ranks) {
    if (rank.control) job->attach(world(), std::move(rank.control));
    ranks_.push_back({std::move(rank.process), std::move(rank.report), job});
  }
  if (policy_.timeout != 0ms && policy_.timeout < forever) {
    times_out_at_ = Clock::now() + (policy_.timeout - policy_.watch.read());
  }
}

JobOutcome Supervisor::run() {
  meet_deadlines();  // Or ranks that fail at once would come first in every attempt.
  while (std::ranges::any_of(ranks_,
                             [](const SupervisedRank& rank) { return rank.process.running(); })) {
    ready_.assign(sleep());
    check_interrupt();
    put_off_deadlines();
    // What ranks said comes before how they ended: a cause is reported before its consequences.
    hear_ranks();
    for (const int signal : loop_.take_signals()) policy_.on_signal(signal);
    for (int rank = 0; rank != world(); ++rank) {
      const Process& process = at(rank).process;
      if (process.running() &&
          (!process.descriptor() || ready_.contains(process.descriptor().get()))) {
        reap(rank);
      }
    }
    check_all_joined();
    meet_deadlines();
    if (policy_.survival.is_on) notice_deaths_in_scripts();
    if (is_regrouping_ && advance_regrouping()) serve_reception();
    if (policy_.survival.is_on) end_those_left_out();
    std::erase_if(jobs_,
                  [this](auto& job) { return job.second != newest_job() && job.second->over(); });
  }
  if (policy_.survival.is_on && !decided()) judge_last_job();
  for (SupervisedRank& rank : ranks_) outcome_.ranks.push_back(std::move(rank.outcome));
  return std::move(outcome_);
}

std::span<const Descriptor* const> Supervisor::sleep() {
  Interests interests;
  Deadline next = times_out_at_;
  const auto consider = [&](Deadline deadline) { next = earlier(next, deadline); };
  if (query_round_) consider(query_round_->deadline);
  if (interrupt_check != nullptr) consider(Clock::now() + interrupt_period);
  if (reception_ != nullptr) {
    reception_->watch(interests);
    if (reception_->backed_up()) consider(Clock::now() + check_every);
  }
  for (const auto& [generation, job] : jobs_) {
    job->watch(interests);
    consider(job->next_deadline());
  }
  for (const SupervisedRank& rank : ranks_) {
    if (!rank.process.running()) continue;
    if (rank.report) interests.push_back({rank.report});
    if (rank.process.descriptor()) {
      interests.push_back({rank.process.descriptor()});
    } else {
      consider(Clock::now() + check_every);
    }
    consider(earlier(rank.regroups_by, earlier(rank.terminate_at, rank.kill_at)));
  }
  if (!next) return loop_.sleep(interests, std::nullopt);
  consider(Clock::now() + Stopwatch::period);
  return loop_.sleep(interests, std::chrono::ceil<Duration>(*next - Clock::now()));
}

void Supervisor::hear_ranks() {
  for (const auto& [generation, job] : jobs_) {
    job->flush();
    for (int rank = 0; rank != job->world(); ++rank) {
      if (ready_.contains(job->socket_of(rank))) read_control(*job, rank);
    }
  }
  for (SupervisedRank& rank : ranks_) {
    if (rank.report && ready_.contains(rank.report.get()) &&
        !read_some(*rank.report, rank.outcome.report)) {
      rank.report.reset();
    }
  }
  serve_reception();
}

void Supervisor::serve_reception() {
  if (reception_ != nullptr) reception_->serve(std::bind_front(&Supervisor::admit, this));
}

const Supervisor::SharedJob& Supervisor::add_job(std::vector<int> origins) {
  const int generation = jobs_.empty() ? 0 : newest_job()->generation() + 1;
  const SharedJob& job = jobs_[generation] =
      std::make_shared<SupervisedJob>(generation, std::move(origins));
  if (outcome_.cause) tell_cause(*job, *outcome_.cause);
  return job;
}

std::optional<RankSetup> Supervisor::admit(const JoinRequest& request, pid_t process) {
  const int origin = request.rank;
  SupervisedRank& supervised = at(origin);
  if (request.purpose != JoinRequest::Purpose::init || supervised.is_new) {
    return admit_survivor(request, process);
  }
  SupervisedJob& latest = *supervised.job;
  const int rank = rank_of(origin);
  if (!latest.has_joined(rank)) return enter(origin, supervised.job, process);

  read_control(latest, rank);
  // A process that asks again has closed its job, or its claim would have stopped it. But a child
  // that took its parent's turn would meet the other ranks' next job by surprise.
  if (process != supervised.member && (latest.is_open(rank) || ::kill(supervised.member, 0) == 0)) {
    throw UsageError(fmt::format("process {} has already joined as rank {}; {}", supervised.member,
                                 origin, advice_for_children));
  }
  if (policy_.survival.is_on) check_may_init_again(origin);
  if (!latest.is_open(rank)) latest.announce_departure(rank);
  if (supervised.job == newest_job()) {
    SupervisedJob& next = *add_job(latest.origins());
    for (int other = 0; other != next.world(); ++other) {
      if (!at(next.origin_of(other)).process.running()) next.give_up_on(other);
    }
  }
  // A new process would take this job for the first.
  policy_.survival.replacements = replacements_made_;
  return enter(origin, jobs_.at(latest.generation() + 1), process);
}

RankSetup Supervisor::enter(int origin, const SharedJob& job, pid_t process) {
  SupervisedRank& supervised = at(origin);
  RankSetup setup = job->admit(job->rank_of(origin).value_or(0));
  setup.given_origin = {
      setup.job, origin, world(), job->generation(), replacements_made_, supervised.is_replacement};
  supervised.job = job;
  supervised.member = process;
  supervised.has_withdrawn = supervised.has_closed = false;
  return setup;
}

void Supervisor::read_control(SupervisedJob& job, int rank) try {
  while (std::optional<Notice> notice = job.receive(rank)) on_notice(job, rank, std::move(*notice));
} catch (const Error& error) {
  fail(job, fault_of(rank, fmt::format("wrote to a descriptor of uvcoll's: {}", error.what())));
}

void Supervisor::on_notice(SupervisedJob& job, int rank, Notice notice) {
  if (auto* failure = std::get_if<Failure>(&notice)) {
    fail(job, std::move(*failure));
  } else if (const auto* joined = std::get_if<Joined>(&notice)) {
    policy_.survival.is_on = policy_.survival.is_on || joined->survives;
    if (auto complaint = job.check_switches(rank, *joined)) {
      end_all(job, {Failure::Type::mismatch, rank, std::move(*complaint)});
    }
  } else if (auto* status = std::get_if<Status>(&notice)) {
    if (query_round_ && status->query.round == query_rounds_) {
      const std::optional<int> row = query_round_->job->rank_of(job.origin_of(rank));
      if (row) query_round_->answers[static_cast<std::size_t>(*row)] = std::move(*status);
    }
  }
}

void Supervisor::reap(int origin) {
  SupervisedRank& supervised = at(origin);
  const std::optional<Exit> exit = supervised.process.reap();
  if (!exit) return;
  read_control(*supervised.job, rank_of(origin));
  if (supervised.report) read_some(*supervised.report, supervised.outcome.report);
  supervised.outcome.exit = *exit;
  const auto& fault = supervised.outcome.fault = policy_.find_fault(supervised.outcome);
  last_exit_was_clean_ = !fault;
  if (fault && policy_.survival.is_on) serve_reception();
  // The others can still finish a close that has succeeded here, and need not regroup for it.
  const bool has_left = !fault || supervised.has_closed;
  if (has_left) supervised.job->announce_departure(rank_of(origin));
  for (auto next = jobs_.lower_bound(supervised.job->generation()); next != jobs_.end(); ++next) {
    SupervisedJob& job = *next->second;
    const std::optional<int> rank = job.rank_of(origin);
    if (!rank) continue;
    job.give_up_on(*rank);
    if (fault && !(has_left && next->second == supervised.job)) fail(job, fault_of(*rank, *fault));
  }
  if (fault && policy_.survival.is_on) check_enough_are_left();
}

/// A program that never uses uvcoll is free to; but not one rank of a job that does.
void Supervisor::check_all_joined() {
  SupervisedJob& newest = *newest_job();
  if (decided() || newest.failure() || !newest.any_has_joined()) return;
  for (int rank = 0; rank != newest.world(); ++rank) {
    const int origin = newest.origin_of(rank);
    if (newest.has_joined(rank) || at(origin).process.running()) continue;
    const bool had_joined = at(origin).job->has_joined(rank_of(origin));
    fail(
        newest,
        fault_of(rank, fmt::format("exited without calling uvcoll::init(){}, which other ranks did",
                                   had_joined ? " again" : "")));
  }
}

bool Supervisor::decided() const noexcept {
  return outcome_.cause || outcome_.timeout || outcome_.interrupt;
}

void Supervisor::fail(SupervisedJob& job, Failure failure) {
  if (!policy_.survival.is_on) {
    end_all(job, std::move(failure));
  } else if (!decided()) {
    job.fail(std::move(failure));
  }
}

void Supervisor::end_all(const SupervisedJob& job, Failure failure) {
  if (decided()) return;
  const int rank = std::exchange(failure.rank, job.origin_of(failure.rank));
  for (const auto& [generation, each] : jobs_) tell_cause(*each, failure);
  if (const auto& fault = at(failure.rank).outcome.fault;
      fault && failure.message == fault_of(rank, *fault).message) {
    failure = fault_of(failure.rank, *fault);
  } else if (job.world() != world()) {
    failure.message += fmt::format("\n  (as numbered in the group of what began as {})",
                                   list_ranks(job.origins()));
  }
  for (int origin = 0; origin != world(); ++origin) {
    end_after(at(origin), origin == failure.rank ? culprits_time : time_to_notice);
  }
  outcome_.cause = std::move(failure);
}

void Supervisor::end_after(SupervisedRank& rank, std::chrono::milliseconds delay) const {
  if (policy_.terminates) rank.terminate_at = Clock::now() + delay;
  // A rank of a `spawn` that has timed out is told nothing, and so has no use for a grace.
  const auto grace = policy_.terminates || !outcome_.timeout ? policy_.grace : 0ms;
  rank.kill_at = deadline_in(grace ? std::max(*grace, delay) : delay + default_grace);
}

/// With a grace, a script around the program must not end before the program does. On SIGINT a
/// shell waits for it anyway.
void Supervisor::terminate(SupervisedRank& rank, int signal) const {
  const bool handled =
      policy_.grace && signal != SIGINT && rank.process.signal_if_handled(signal, rank.member);
  if (!handled && policy_.grace && outcome_.cause) return;
  if (!handled) rank.process.signal(signal);
  rank.process.signal(SIGCONT);
  rank.outcome.stopped_by_us = true;
}

bool Supervisor::interrupt(int signal) {
  const bool insists = outcome_.interrupt.has_value();
  outcome_.set_interrupt(signal);
  for (SupervisedRank& rank : ranks_) {
    terminate(rank, insists ? SIGKILL : signal);
    rank.terminate_at.reset();
    rank.kill_at = deadline_in(policy_.grace.value_or(default_grace));
  }
  return !insists;
}

void Supervisor::forward(int signal) {
  for (const SupervisedRank& rank : ranks_) {
    const Process& process = rank.process;
    if (!process.signal_if_handled(signal, rank.member) && !process.signal_if_handled(signal)) {
      process.signal(signal);
    }
  }
}

void Supervisor::signal_all(int signal) {
  for (const SupervisedRank& rank : ranks_) rank.process.signal(signal);
}

/// By as long as this process was stopped, which the ranks probably were too.
void Supervisor::put_off_deadlines() {
  const Clock::duration so_far = policy_.watch.time_stopped();
  const Clock::duration more = so_far - std::exchange(time_stopped_, so_far);
  if (more == Clock::duration::zero()) return;
  if (times_out_at_) *times_out_at_ += more;
  for (SupervisedRank& rank : ranks_) {
    if (rank.terminate_at) *rank.terminate_at += more;
    if (rank.kill_at) *rank.kill_at += more;
    if (rank.regroups_by) *rank.regroups_by += more;
  }
}

void Supervisor::meet_deadlines() {
  put_off_deadlines();
  if (expires(times_out_at_) && !decided()) {
    outcome_.timeout = fmt::format("the job did not finish within {}", describe(policy_.timeout));
    query_all([this](const std::string& table) {
      if (outcome_.timeout) *outcome_.timeout += table;
      for (SupervisedRank& rank : ranks_) end_after(rank, 0ms);
    });
  }
  for (const auto& [generation, job] : jobs_) job->announce_due_departures();
  for (SupervisedRank& rank : ranks_) {
    if (!rank.process.running()) continue;
    if (expires(rank.terminate_at)) terminate(rank, SIGTERM);
    if (expires(rank.kill_at)) {
      rank.outcome.stopped_by_us = true;
      rank.process.signal(SIGKILL);
    }
  }
  finish_query_round_if_due();
}

}  // namespace uvcoll::detail
