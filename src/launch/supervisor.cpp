#include "launch/supervisor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "loop/engine/watchdog.hpp"
#include "transport/switchboard.hpp"

namespace uvcoll::detail {

namespace {

using namespace std::chrono_literals;

/// After a failure, the ranks have this long to see their errors and end by themselves.
constexpr auto grace = 250ms;
/// The rank to blame has longer, since only it can say what went wrong.
constexpr auto culprits_grace = 1500ms;
/// A dying process closes its socket a moment before its status is known.
constexpr auto moment_of_dying = 100ms;
constexpr auto poll_every = 2ms;
constexpr auto longest_timeout = std::chrono::years(100);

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
bool strikes(std::optional<Clock::time_point>& deadline) {
  if (!deadline || Clock::now() < *deadline) return false;
  deadline.reset();
  return true;
}

}  // namespace

Supervisor::Supervisor(EventLoop& loop, std::vector<RankProcess> ranks, Policy policy)
    : loop_(loop), policy_(std::move(policy)) {
  ranks_.reserve(ranks.size());
  for (RankProcess& rank : ranks) ranks_.push_back({std::move(rank)});
  if (policy_.timeout != 0ms && policy_.timeout < longest_timeout) {
    times_out_at_ = policy_.started + policy_.timeout;
  }
}

Verdict Supervisor::run() {
  while (std::ranges::any_of(ranks_, [](const Watched& rank) { return rank.process.running(); })) {
    const auto ready = sleep();
    // What ranks said comes before how they ended: a cause is reported before its consequences.
    for (int rank = 0; rank != world(); ++rank) {
      Watched& watched = at(rank);
      watched.control.flush();
      if (is_among(ready, watched.control.socket())) read_control(rank);
      if (watched.report && is_among(ready, watched.report.get()) &&
          !read_some(*watched.report, watched.ending.report)) {
        watched.report.reset();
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
  for (Watched& rank : ranks_) verdict_.endings.push_back(std::move(rank.ending));
  return std::move(verdict_);
}

std::span<const Descriptor* const> Supervisor::sleep() {
  Interests interests;
  Deadline next = times_out_at_;
  const auto consider = [&](Deadline deadline) {
    if (deadline && (!next || *deadline < *next)) next = deadline;
  };
  if (census_) consider(census_->deadline);
  for (const Watched& rank : ranks_) {
    if (!rank.process.running()) continue;
    rank.control.watch(interests);
    if (rank.report) interests.push_back({rank.report});
    if (rank.process.descriptor()) {
      interests.push_back({rank.process.descriptor()});
    } else {
      consider(Clock::now() + poll_every);
    }
    for (const Deadline& deadline : {rank.departs_at, rank.terminate_at, rank.kill_at}) {
      consider(deadline);
    }
  }
  if (!next) return loop_.sleep(interests, std::nullopt);
  return loop_.sleep(interests, std::chrono::ceil<Duration>(*next - Clock::now()));
}

void Supervisor::read_control(int rank) {
  Watched& watched = at(rank);
  try {
    while (const auto frame = watched.control.receive()) {
      on_notice(rank, decode_notice(frame->payload, world()));
    }
  } catch (const Error& error) {
    watched.control = Channel({});
    fail({Failure::Type::peer, rank,
          fmt::format("rank {} wrote to a descriptor of uvcoll's: {}", rank, error.what())});
  }
  if (watched.control.ended() && watched.joined && !watched.departs_at) {
    watched.departs_at = Clock::now() + moment_of_dying;
  }
}

void Supervisor::on_notice(int rank, Notice notice) {
  if (auto* failure = std::get_if<Failure>(&notice)) {
    fail(std::move(*failure));
  } else if (auto* status = std::get_if<Status>(&notice)) {
    if (census_ && status->query.census == censuses_) {
      census_->answers[static_cast<std::size_t>(rank)] = std::move(*status);
    }
  } else if (std::holds_alternative<Joined>(notice)) {
    at(rank).joined = true;
  }
}

void Supervisor::reap(int rank) {
  Watched& watched = at(rank);
  const std::optional<Exit> exit = watched.process.reap();
  if (!exit) return;
  read_control(rank);
  if (watched.report) read_some(*watched.report, watched.ending.report);
  watched.ending.exit = *exit;
  watched.ending.fault = policy_.find_fault(watched.ending);
  if (watched.ending.fault) {
    fail({Failure::Type::peer, rank, fmt::format("rank {} {}", rank, *watched.ending.fault)});
  } else {
    announce_departure(rank);
  }
}

/// A program that never uses uvcoll is free to; but not one rank of a job that does.
void Supervisor::check_all_joined() {
  const auto absent = std::ranges::find_if(
      ranks_, [](const Watched& rank) { return !rank.joined && !rank.process.running(); });
  if (absent == ranks_.end() || std::ranges::none_of(ranks_, &Watched::joined)) return;
  const auto rank = static_cast<int>(absent - ranks_.begin());
  fail({Failure::Type::peer, rank,
        fmt::format("rank {} exited without calling uvcoll::init(), which other ranks did", rank)});
}

void Supervisor::announce_departure(int rank) {
  if (!std::exchange(at(rank).departed, true) && at(rank).joined) tell_all(Departed{rank});
}

bool Supervisor::decided() const noexcept {
  return verdict_.cause || verdict_.timeout || verdict_.interrupt;
}

void Supervisor::fail(Failure failure) {
  if (decided()) return;
  tell_all(failure);
  for (int rank = 0; rank != world(); ++rank) {
    end_at(at(rank), Clock::now() + (rank == failure.rank ? culprits_grace : grace));
  }
  verdict_.cause = std::move(failure);
}

void Supervisor::tell_all(const Notice& notice) {
  const Encoded bytes = encode_notice(notice);
  for (Watched& rank : ranks_) {
    if (rank.process.running() && !rank.control.ended()) {
      rank.control.send(static_cast<std::uint8_t>(FrameKind::notice), bytes);
    }
  }
}

void Supervisor::end_at(Watched& rank, Clock::time_point when) const {
  if (policy_.time_to_terminate != 0ms) rank.terminate_at = when;
  rank.kill_at = when + policy_.time_to_terminate;
}

void Supervisor::interrupt(int signal) {
  const bool insists = verdict_.interrupt.has_value();
  verdict_.set_interrupt(signal);
  signal_all(insists ? SIGKILL : signal);
  signal_all(SIGCONT);
  for (Watched& rank : ranks_) {
    rank.terminate_at.reset();
    rank.kill_at = Clock::now() + policy_.time_to_terminate;
  }
}

void Supervisor::signal_all(int signal) {
  for (const Watched& rank : ranks_) rank.process.signal(signal);
}

void Supervisor::take_census(std::function<void(const std::string&)> show) {
  if (census_) conclude_census();
  census_ = {std::move(show), Answers(ranks_.size()), Clock::now() + Watchdog::patience};
  tell_all(Query{.census = ++censuses_});
}

void Supervisor::conclude_census() {
  std::optional<Census> census = std::exchange(census_, std::nullopt);
  if (!census) return;
  for (std::size_t rank = 0; rank != ranks_.size(); ++rank) {
    const Watched& watched = ranks_[rank];
    std::optional<Status>& answer = census->answers[rank];
    if (answer || (watched.joined && watched.process.running() && !watched.control.ended()))
      continue;
    answer.emplace().doing = !watched.process.running() ? watched.ending.exit.describe()
                             : watched.joined           ? "has closed"
                                                        : "has not called uvcoll::init()";
  }
  census->show(status_table(census->answers));
}

void Supervisor::meet_deadlines() {
  if (strikes(times_out_at_) && !decided()) {
    verdict_.timeout = fmt::format("the job did not finish within {}", describe(policy_.timeout));
    take_census([this](const std::string& table) {
      if (verdict_.timeout) *verdict_.timeout += table;
      for (Watched& rank : ranks_) end_at(rank, Clock::now());
    });
  }
  bool all_answered = true;
  for (int rank = 0; rank != world(); ++rank) {
    Watched& watched = at(rank);
    if (!watched.process.running()) continue;
    all_answered = all_answered && census_ && census_->answers[static_cast<std::size_t>(rank)];
    if (strikes(watched.departs_at)) announce_departure(rank);
    if (strikes(watched.terminate_at)) {
      watched.ending.stopped_by_us = true;
      watched.process.signal(SIGTERM);
      watched.process.signal(SIGCONT);
    }
    if (strikes(watched.kill_at)) {
      watched.ending.stopped_by_us = true;
      watched.process.signal(SIGKILL);
    }
  }
  if (census_ && (all_answered || Clock::now() >= census_->deadline)) conclude_census();
}

}  // namespace uvcoll::detail
