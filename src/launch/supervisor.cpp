#include "launch/supervisor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/interrupt.hpp"
#include "base/text.hpp"
#include "engine/diagnosis/pacing.hpp"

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

}  // namespace

Supervisor::Supervisor(EventLoop& loop, std::vector<RankProcess> ranks, Policy policy,
                       Reception* reception)
    : loop_(loop), policy_(std::move(policy)), reception_(reception) {
  SupervisedJob& job = jobs_.emplace(0, static_cast<int>(ranks.size())).first->second;
  ranks_.reserve(ranks.size());
  for (RankProcess& rank : ranks) {
    if (rank.control) job.attach(world(), std::move(rank.control));
    ranks_.push_back({std::move(rank.process), std::move(rank.report)});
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
  }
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
  for (const auto& [number, job] : jobs_) {
    job.watch(interests);
    consider(job.next_deadline());
  }
  for (const SupervisedRank& rank : ranks_) {
    if (!rank.process.running()) continue;
    if (rank.report) interests.push_back({rank.report});
    if (rank.process.descriptor()) {
      interests.push_back({rank.process.descriptor()});
    } else {
      consider(Clock::now() + check_every);
    }
    consider(earlier(rank.terminate_at, rank.kill_at));
  }
  if (!next) return loop_.sleep(interests, std::nullopt);
  consider(Clock::now() + Stopwatch::period);
  return loop_.sleep(interests, std::chrono::ceil<Duration>(*next - Clock::now()));
}

void Supervisor::hear_ranks() {
  for (auto& [number, job] : jobs_) {
    job.flush();
    for (int rank = 0; rank != world(); ++rank) {
      if (ready_.contains(job.socket_of(rank))) read_control(job, rank);
    }
  }
  for (SupervisedRank& rank : ranks_) {
    if (rank.report && ready_.contains(rank.report.get()) &&
        !read_some(*rank.report, rank.outcome.report)) {
      rank.report.reset();
    }
  }
  if (reception_ != nullptr) reception_->serve(std::bind_front(&Supervisor::admit, this));
}

SupervisedJob& Supervisor::job_numbered(std::uint64_t number) {
  const auto [entry, is_new] = jobs_.try_emplace(number, world());
  if (is_new && outcome_.cause) entry->second.tell_all(*outcome_.cause);
  return entry->second;
}

RankSetup Supervisor::admit(int rank, pid_t process) {
  SupervisedRank& supervised = at(rank);
  SupervisedJob& latest = job_of(rank);
  const bool again = latest.has_joined(rank);
  if (again) {
    read_control(latest, rank);
    // A process that asks again has closed its job, or its claim would have stopped it. But a child
    // that took its parent's turn would meet the other ranks' next job by surprise.
    if (process != supervised.member &&
        (latest.is_open(rank) || ::kill(supervised.member, 0) == 0)) {
      throw UsageError(fmt::format("process {} has already joined as rank {}; {}",
                                   supervised.member, rank, advice_for_children));
    }
    if (!latest.is_open(rank)) latest.announce_departure(rank);
  }
  const std::uint64_t number = supervised.job + (again ? 1 : 0);
  RankSetup setup = job_numbered(number).admit(rank);
  supervised.job = number;
  supervised.member = process;

  const std::uint64_t oldest = std::ranges::min_element(ranks_, {}, &SupervisedRank::job)->job;
  std::erase_if(jobs_, [&](const auto& job) { return job.first < oldest && job.second.over(); });
  return setup;
}

void Supervisor::read_control(SupervisedJob& job, int rank) try {
  while (std::optional<Notice> notice = job.receive(rank)) on_notice(rank, std::move(*notice));
} catch (const Error& error) {
  fail({Failure::Type::peer, rank,
        fmt::format("rank {} wrote to a descriptor of uvcoll's: {}", rank, error.what())});
}

void Supervisor::on_notice(int rank, Notice notice) {
  if (auto* failure = std::get_if<Failure>(&notice)) {
    fail(std::move(*failure));
  } else if (auto* status = std::get_if<Status>(&notice)) {
    if (query_round_ && status->query.round == query_rounds_) {
      query_round_->answers[static_cast<std::size_t>(rank)] = std::move(*status);
    }
  }
}

void Supervisor::reap(int rank) {
  SupervisedRank& supervised = at(rank);
  const std::optional<Exit> exit = supervised.process.reap();
  if (!exit) return;
  read_control(job_of(rank), rank);
  if (supervised.report) read_some(*supervised.report, supervised.outcome.report);
  supervised.outcome.exit = *exit;
  supervised.outcome.fault = policy_.find_fault(supervised.outcome);
  if (supervised.outcome.fault) {
    fail({Failure::Type::peer, rank, fmt::format("rank {} {}", rank, *supervised.outcome.fault)});
  } else {
    job_of(rank).announce_departure(rank);
  }
}

/// A program that never uses uvcoll is free to; but not one rank of a job that does.
void Supervisor::check_all_joined() {
  const SupervisedJob& newest = jobs_.rbegin()->second;
  if (decided() || !newest.any_has_joined()) return;
  for (int rank = 0; rank != world(); ++rank) {
    if (newest.has_joined(rank) || at(rank).process.running()) continue;
    fail({Failure::Type::peer, rank,
          fmt::format("rank {} exited without calling uvcoll::init(){}, which other ranks did",
                      rank, job_of(rank).has_joined(rank) ? " again" : "")});
  }
}

bool Supervisor::decided() const noexcept {
  return outcome_.cause || outcome_.timeout || outcome_.interrupt;
}

void Supervisor::fail(Failure failure) {
  if (decided()) return;
  for (auto& [number, job] : jobs_) job.tell_all(failure);
  for (int rank = 0; rank != world(); ++rank) {
    end_after(at(rank), rank == failure.rank ? culprits_time : time_to_notice);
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

void Supervisor::query_all(std::function<void(const std::string&)> show) {
  if (query_round_) finish_query_round();
  query_round_ = {std::move(show), Answers(ranks_.size()),
                  Clock::now() + pacing::time_to_answer(world())};
  const Query query{.round = ++query_rounds_};
  for (int rank = 0; rank != world(); ++rank) job_of(rank).tell(rank, query);
}

void Supervisor::finish_query_round() {
  std::optional<QueryRound> round = std::exchange(query_round_, std::nullopt);
  if (!round) return;
  for (int rank = 0; rank != world(); ++rank) {
    const SupervisedRank& supervised = at(rank);
    const SupervisedJob& job = job_of(rank);
    std::optional<Status>& answer = round->answers[static_cast<std::size_t>(rank)];
    if (answer || (supervised.process.running() && job.is_open(rank))) continue;
    answer.emplace().doing = !supervised.process.running() ? supervised.outcome.exit.describe()
                             : job.has_joined(rank)        ? "has closed"
                                                           : "has not called uvcoll::init()";
  }
  round->show(status_table(round->answers));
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
  for (auto& [number, job] : jobs_) job.announce_due_departures();
  bool all_answered = true;
  for (int rank = 0; rank != world(); ++rank) {
    SupervisedRank& supervised = at(rank);
    if (!supervised.process.running()) continue;
    all_answered =
        all_answered && query_round_ && query_round_->answers[static_cast<std::size_t>(rank)];
    if (expires(supervised.terminate_at)) terminate(supervised, SIGTERM);
    if (expires(supervised.kill_at)) {
      supervised.outcome.stopped_by_us = true;
      supervised.process.signal(SIGKILL);
    }
  }
  if (query_round_ && (all_answered || Clock::now() >= query_round_->deadline))
    finish_query_round();
}

}  // namespace uvcoll::detail
