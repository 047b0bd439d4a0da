#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/stopwatch.hpp"
#include "engine/diagnosis/status_table.hpp"
#include "engine/notices.hpp"
#include "launch/rank_starter.hpp"
#include "launch/reception.hpp"
#include "launch/supervised_job.hpp"
#include "loop/event_loop.hpp"
#include "transport/control/ready_set.hpp"

namespace uvcoll::detail {

/// From SIGTERM to SIGKILL.
inline constexpr std::chrono::milliseconds default_grace{2000};

/// What became of one rank.
struct RankOutcome {
  Exit exit;
  Encoded report;
  std::optional<std::string> fault;  // "exited with status 3"; nothing if it ended well.
  bool stopped_by_us = false;
};

/// What became of a job. At most one of the first three is set.
struct JobOutcome {
  /// The user's wish to stop outranks any other reason.
  void set_interrupt(int signal) {
    cause.reset();
    timeout.reset();
    interrupt = interrupt.value_or(signal);
  }

  std::optional<Failure> cause;
  std::optional<std::string> timeout;  // With the table of ranks.
  std::optional<int> interrupt;        // A signal.
  std::vector<RankOutcome> ranks;
};

/// Watches a job's ranks from a libuv loop until all have ended. It tells them the first failure,
/// so that all name the same cause, and ends those that do not end by themselves.
class Supervisor {
 public:
  struct Policy {
    std::chrono::milliseconds timeout;  // Zero for none.
    /// For the timeout. It has run since before the first rank was started.
    Stopwatch& watch;
    /// Whether a rank gets SIGTERM before SIGKILL.
    bool terminates;
    /// How long ranks may go on after a failure or a signal. If it is given, a failure brings
    /// SIGTERM only to those that handle it, since it would end the others at once.
    std::optional<std::chrono::milliseconds> grace;
    std::function<std::optional<std::string>(const RankOutcome&)> find_fault;
    std::function<void(int signal)> on_signal = {};
  };

  /// Ranks that were started without their setups ask for them at `reception`.
  Supervisor(EventLoop& loop, std::vector<RankProcess> ranks, Policy policy,
             Reception* reception = nullptr);

  JobOutcome run();

  /// Ends the job: passes `signal` on, and kills what is left after a while or on a second call.
  /// True for the first.
  bool interrupt(int signal);
  /// To the ranks' whole process groups.
  void signal_all(int signal);
  /// To the program of each rank if that handles it, or else its script, or else its whole group.
  void forward(int signal);
  /// Asks the ranks what they are doing, and passes the table to `show`.
  void query_all(std::function<void(const std::string&)> show);

 private:
  struct SupervisedRank {
    Process process;
    SharedDescriptor report;
    RankOutcome outcome{};
    std::uint64_t job = 0;  // The number of its latest.
    pid_t member = 0;       // The process that asked to join that one.
    Deadline terminate_at{};
    Deadline kill_at{};
  };

  struct QueryRound {
    std::function<void(const std::string&)> show;
    Answers answers;
    Clock::time_point deadline;
  };

  [[nodiscard]] int world() const noexcept { return static_cast<int>(ranks_.size()); }
  [[nodiscard]] bool decided() const noexcept;
  SupervisedRank& at(int rank) { return ranks_[static_cast<std::size_t>(rank)]; }

  std::span<const Descriptor* const> sleep();
  SupervisedJob& job_of(int rank) { return jobs_.at(at(rank).job); }
  SupervisedJob& job_numbered(std::uint64_t number);
  void hear_ranks();
  RankSetup admit(int rank, pid_t process);
  void read_control(SupervisedJob& job, int rank);
  void on_notice(int rank, Notice notice);
  void reap(int rank);
  void check_all_joined();
  void fail(Failure failure);
  void end_after(SupervisedRank& rank, std::chrono::milliseconds delay) const;
  void terminate(SupervisedRank& rank, int signal) const;
  void put_off_deadlines();
  void meet_deadlines();
  void finish_query_round();

  EventLoop& loop_;
  Policy policy_;
  Reception* reception_;
  std::vector<SupervisedRank> ranks_;
  std::map<std::uint64_t, SupervisedJob> jobs_;  // By number; each rank joins them in order.
  ReadySet ready_;
  JobOutcome outcome_;
  Clock::duration time_stopped_ = policy_.watch.time_stopped();  // That the deadlines allow for.
  Deadline times_out_at_;
  std::optional<QueryRound> query_round_;
  std::uint64_t query_rounds_ = 0;
};

}  // namespace uvcoll::detail
