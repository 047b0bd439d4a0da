#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/stopwatch.hpp"
#include "engine/diagnosis/status_table.hpp"
#include "engine/notices.hpp"
#include "launch/outcome.hpp"
#include "launch/rank_starter.hpp"
#include "launch/reception.hpp"
#include "launch/supervised_job.hpp"
#include "loop/event_loop.hpp"
#include "transport/control/ready_set.hpp"

namespace uvcoll::detail {

/// From SIGTERM to SIGKILL.
inline constexpr std::chrono::milliseconds default_grace{2000};

/// Watches a job's ranks from a libuv loop until all have ended. It tells them the first failure,
/// so that all name the same cause, and ends those that do not end by themselves. If the job
/// survives, it ends none, and says who is left instead.
///
/// It knows each process by its origin, which is its rank in the first job.
class Supervisor {
 public:
  struct Survival {
    bool is_on = false;  // Or else from when a rank joins with it.
    int min_ranks = 1;
    int replacements = 0;
    std::function<Process(int origin)> start_replacement{};
    std::function<void(const std::string&)> tell = [](const std::string&) {};
  };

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
    Survival survival{};
  };

  /// Ranks that were started without their setups, or that regroup, ask at `reception`.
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
  using SharedJob = std::shared_ptr<SupervisedJob>;

  enum class Standing : std::uint8_t {
    member,
    waiting,   // It has asked for its place among those that are left.
    admitted,  // And has one, which it has yet to be told.
    left_out,
  };

  struct SupervisedRank {
    Process process;
    SharedDescriptor report;
    SharedJob job;  // Its latest.
    RankOutcome outcome{};
    pid_t member = 0;  // The process that asked to join that one.
    Deadline terminate_at{};
    Deadline kill_at{};

    Standing standing = Standing::member;
    Deadline regroups_by{};
    bool has_withdrawn = false;  // It will not regroup from its latest job.
    bool has_closed = false;     // Since that has ended well for it.
    bool is_to_be_replaced = false;
    bool is_replacement = false;
    bool is_new = false;  // A replacement that has yet to join.
  };

  struct QueryRound {
    std::function<void(const std::string&)> show;
    SharedJob job;
    Answers answers;
    Clock::time_point deadline;
  };

  [[nodiscard]] int world() const noexcept { return static_cast<int>(ranks_.size()); }
  [[nodiscard]] bool decided() const noexcept;
  SupervisedRank& at(int origin) { return ranks_[static_cast<std::size_t>(origin)]; }
  [[nodiscard]] const SharedJob& newest_job() const { return jobs_.rbegin()->second; }
  /// In its latest job.
  int rank_of(int origin) { return at(origin).job->rank_of(origin).value_or(0); }

  std::span<const Descriptor* const> sleep();
  const SharedJob& add_job(std::vector<int> origins);
  void hear_ranks();
  void serve_reception();
  std::optional<RankSetup> admit(const JoinRequest& request, pid_t process);
  RankSetup enter(int origin, const SharedJob& job, pid_t process);
  void read_control(SupervisedJob& job, int rank);
  void on_notice(SupervisedJob& job, int rank, Notice notice);
  void reap(int origin);
  void check_all_joined();
  void fail(SupervisedJob& job, Failure failure);
  /// `failure` is numbered as in `job`.
  void end_all(const SupervisedJob& job, Failure failure);
  void end_after(SupervisedRank& rank, std::chrono::milliseconds delay) const;
  void terminate(SupervisedRank& rank, int signal) const;
  void put_off_deadlines();
  void meet_deadlines();

  // supervisor_status.cpp

  void finish_query_round();
  void finish_query_round_if_due();

  // supervisor_regroup.cpp

  std::optional<RankSetup> admit_survivor(const JoinRequest& request, pid_t process);
  void start_regrouping(const JoinRequest& request);
  void check_may_init_again(int origin);
  void notice_deaths_in_scripts();
  bool advance_regrouping();
  /// Whether it has closed the newest job, and so is neither needed nor lost.
  [[nodiscard]] bool has_finished(const SupervisedRank& rank) const {
    return rank.has_closed && rank.job == newest_job();
  }
  bool is_awaited(int origin);
  bool is_worth_waiting_for(int origin);
  bool is_replaced(int origin);
  void note_loss(int origin, std::string fate);
  bool take_replacement(SupervisedRank& rank);
  void check_enough_are_left();
  void end_for_lack_of_ranks(int left);
  void end_those_left_out();
  void judge_last_job();

  EventLoop& loop_;
  Policy policy_;
  Reception* reception_;
  std::vector<SupervisedRank> ranks_;
  std::map<int, SharedJob> jobs_;  // By generation; each rank joins them in order.
  ReadySet ready_;
  JobOutcome outcome_;
  Clock::duration time_stopped_ = policy_.watch.time_stopped();  // That the deadlines allow for.
  Deadline times_out_at_;
  std::optional<QueryRound> query_round_;
  std::uint64_t query_rounds_ = 0;

  bool is_regrouping_ = false;
  JoinRequest regrouping_{0};  // The request that began the latest.
  int replacements_made_ = 0;
  bool last_exit_was_clean_ = false;
};

}  // namespace uvcoll::detail
