#include "launch/supervisor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "base/text.hpp"
#include "engine/diagnosis/watchdog.hpp"
#include "transport/control/control_plane.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// After a failure, the ranks have this long to see their errors and end by themselves.
constexpr auto grace = 250ms;
/// The rank to blame has longer, since only it can say what went wrong.
constexpr auto culprits_grace = 1500ms;
/// A dying process closes its socket a moment before its status is known.
constexpr auto moment_of_dying = 100ms;
constexpr auto reap_every = 2ms;

/// Appends what the pipe holds now. False at its end.
bool read_some(const Descriptor& pipe, Encoded& into) {
  std::array<std::byte, 64 * KiB> buffer;  // NOLINT(*-member-init): only what is read is used.
  while (true) {
    const ssize_t count = ::read(pipe.get(), buffer.data(), buffer.size());
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    append(into, std::span(buffer).first(static_cast<std::size_t>(count)));
  }
}

/// Whether the time has come. It comes only once.
bool expires(Deadline& deadline) {
  if (!deadline || Clock::now() < *deadline) return false;
  deadline.reset();
  return true;
}

}  // namespace

Supervisor::Supervisor(EventLoop& loop, std::vector<RankProcess> ranks, Policy policy)
    : loop_(loop), policy_(std::move(policy)) {
  ranks_.reserve(ranks.size());
  for (RankProcess& rank : ranks) ranks_.push_back({std::move(rank)});
  if (policy_.timeout != 0ms && policy_.timeout < forever) {
    times_out_at_ = policy_.started + policy_.timeout;
  }
}

JobOutcome Supervisor::run() {
  while (std::ranges::any_of(ranks_,
                             [](const SupervisedRank& rank) { return rank.process.running(); })) {
    const auto ready = sleep();
    // What ranks said comes before how they ended: a cause is reported before its consequences.
    for (int rank = 0; rank != world(); ++rank) {
      SupervisedRank& supervised = at(rank);
      supervised.control.flush();
      if (is_among(ready, supervised.control.socket())) read_control(rank);
      if (supervised.report && is_among(ready, supervised.report.get()) &&
          !read_some(*supervised.report, supervised.outcome.report)) {
        supervised.report.reset();
      }
    }
    for (const int signal : loop_.take_signals()) policy_.on_signal(signal);
    for (int rank = 0; rank != world(); ++rank) {
      const Process& process = at(rank).process;
      if (process.running() &&
          (!process.descriptor() || is_among(ready, process.descriptor().get()))) {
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
  const auto consider = [&](Deadline deadline) {
    if (deadline && (!next || *deadline < *next)) next = deadline;
  };
  if (query_round_) consider(query_round_->deadline);
  for (const SupervisedRank& rank : ranks_) {
    if (!rank.process.running()) continue;
    rank.control.watch(interests);
    if (rank.report) interests.push_back({rank.report});
    if (rank.process.descriptor()) {
      interests.push_back({rank.process.descriptor()});
    } else {
      consider(Clock::now() + reap_every);
    }
    for (const Deadline& deadline : {rank.departs_at, rank.terminate_at, rank.kill_at}) {
      consider(deadline);
    }
  }
  if (!next) return loop_.sleep(interests, std::nullopt);
  return loop_.sleep(interests, std::chrono::ceil<Duration>(*next - Clock::now()));
}

void Supervisor::read_control(int rank) {
  SupervisedRank& supervised = at(rank);
  try {
    while (const auto frame = supervised.control.receive()) {
      on_notice(rank, decode_notice(frame->payload, world()));
    }
  } catch (const Error& error) {
    supervised.control = Channel();
    fail({Failure::Type::peer, rank,
          fmt::format("rank {} wrote to a descriptor of uvcoll's: {}", rank, error.what())});
  }
  if (supervised.control.ended() && supervised.joined && !supervised.departs_at) {
    supervised.departs_at = Clock::now() + moment_of_dying;
  }
}

void Supervisor::on_notice(int rank, Notice notice) {
  if (auto* failure = std::get_if<Failure>(&notice)) {
    fail(std::move(*failure));
  } else if (auto* status = std::get_if<Status>(&notice)) {
    if (query_round_ && status->query.round == query_rounds_) {
      query_round_->answers[static_cast<std::size_t>(rank)] = std::move(*status);
    }
  } else if (std::holds_alternative<Joined>(notice)) {
    at(rank).joined = true;
  }
}

void Supervisor::reap(int rank) {
  SupervisedRank& supervised = at(rank);
  const std::optional<Exit> exit = supervised.process.reap();
  if (!exit) return;
  read_control(rank);
  if (supervised.report) read_some(*supervised.report, supervised.outcome.report);
  supervised.outcome.exit = *exit;
  supervised.outcome.fault = policy_.find_fault(supervised.outcome);
  if (supervised.outcome.fault) {
    fail({Failure::Type::peer, rank, fmt::format("rank {} {}", rank, *supervised.outcome.fault)});
  } else {
    announce_departure(rank);
  }
}

/// A program that never uses uvcoll is free to; but not one rank of a job that does.
void Supervisor::check_all_joined() {
  const auto absent = std::ranges::find_if(
      ranks_, [](const SupervisedRank& rank) { return !rank.joined && !rank.process.running(); });
  if (absent == ranks_.end() || std::ranges::none_of(ranks_, &SupervisedRank::joined)) return;
  const auto rank = static_cast<int>(absent - ranks_.begin());
  fail({Failure::Type::peer, rank,
        fmt::format("rank {} exited without calling uvcoll::init(), which other ranks did", rank)});
}

void Supervisor::announce_departure(int rank) {
  if (!std::exchange(at(rank).departed, true) && at(rank).joined) tell_all(Departed{rank});
}

bool Supervisor::decided() const noexcept {
  return outcome_.cause || outcome_.timeout || outcome_.interrupt;
}

void Supervisor::fail(Failure failure) {
  if (decided()) return;
  tell_all(failure);
  for (int rank = 0; rank != world(); ++rank) {
    end_at(at(rank), Clock::now() + (rank == failure.rank ? culprits_grace : grace));
  }
  outcome_.cause = std::move(failure);
}

void Supervisor::tell_all(const Notice& notice) {
  const Encoded bytes = encode_notice(notice);
  for (SupervisedRank& rank : ranks_) {
    if (rank.process.running() && !rank.control.ended()) {
      rank.control.send(static_cast<std::uint8_t>(FrameKind::notice), bytes);
    }
  }
}

void Supervisor::end_at(SupervisedRank& rank, Clock::time_point when) const {
  if (policy_.time_to_terminate != 0ms) rank.terminate_at = when;
  rank.kill_at = when + policy_.time_to_terminate;
}

void Supervisor::interrupt(int signal) {
  const bool insists = outcome_.interrupt.has_value();
  outcome_.set_interrupt(signal);
  signal_all(insists ? SIGKILL : signal);
  signal_all(SIGCONT);
  for (SupervisedRank& rank : ranks_) {
    rank.terminate_at.reset();
    rank.kill_at = Clock::now() + policy_.time_to_terminate;
  }
}

void Supervisor::signal_all(int signal) {
  for (const SupervisedRank& rank : ranks_) rank.process.signal(signal);
}

void Supervisor::query_all(std::function<void(const std::string&)> show) {
  if (query_round_) finish_query_round();
  query_round_ = {std::move(show), Answers(ranks_.size()), Clock::now() + Watchdog::answer_timeout};
  tell_all(Query{.round = ++query_rounds_});
}

void Supervisor::finish_query_round() {
  std::optional<QueryRound> round = std::exchange(query_round_, std::nullopt);
  if (!round) return;
  for (std::size_t rank = 0; rank != ranks_.size(); ++rank) {
    const SupervisedRank& supervised = ranks_[rank];
    std::optional<Status>& answer = round->answers[rank];
    if (answer ||
        (supervised.joined && supervised.process.running() && !supervised.control.ended()))
      continue;
    answer.emplace().doing = !supervised.process.running() ? supervised.outcome.exit.describe()
                             : supervised.joined           ? "has closed"
                                                           : "has not called uvcoll::init()";
  }
  round->show(status_table(round->answers));
}

void Supervisor::meet_deadlines() {
  if (expires(times_out_at_) && !decided()) {
    outcome_.timeout = fmt::format("the job did not finish within {}", describe(policy_.timeout));
    query_all([this](const std::string& table) {
      if (outcome_.timeout) *outcome_.timeout += table;
      for (SupervisedRank& rank : ranks_) end_at(rank, Clock::now());
    });
  }
  bool all_answered = true;
  for (int rank = 0; rank != world(); ++rank) {
    SupervisedRank& supervised = at(rank);
    if (!supervised.process.running()) continue;
    all_answered =
        all_answered && query_round_ && query_round_->answers[static_cast<std::size_t>(rank)];
    if (expires(supervised.departs_at)) announce_departure(rank);
    if (expires(supervised.terminate_at)) {
      supervised.outcome.stopped_by_us = true;
      supervised.process.signal(SIGTERM);
      supervised.process.signal(SIGCONT);
    }
    if (expires(supervised.kill_at)) {
      supervised.outcome.stopped_by_us = true;
      supervised.process.signal(SIGKILL);
    }
  }
  if (query_round_ && (all_answered || Clock::now() >= query_round_->deadline))
    finish_query_round();
}

}  // namespace uvcoll::detail
