#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <uvcoll/options.hpp>
#include <vector>

#include "engine/activity.hpp"
#include "engine/diagnosis/status_table.hpp"
#include "engine/notices.hpp"

namespace uvcoll::detail {

/// Notices activities that have stopped moving, and asks other ranks why.
///
/// At first it asks only the peers that an activity waits for, whose answers reveal mismatches and
/// early leavers. For a warning, a timeout or a suspected deadlock it queries all ranks. See
/// `pacing` for how a large job keeps the questions few.
///
/// A server may wait for any rank as long as it likes. It warns only if a census finds all stuck.
class Watchdog {
 public:
  struct Hooks {
    std::function<void(int rank, const Query&)> ask;
    std::function<void(const std::string&)> warn;
  };

  static constexpr Duration period{25};
  /// A period that will do for a job of this size. Hundreds of ranks that each wake every 25 ms
  /// would keep whole cores busy.
  static Duration period_for(int world);

  Watchdog(const Network& network, const std::set<int>& departed, int rank, int world,
           const Options& options, Hooks hooks);

  /// When the next `tick` is due. The longer all have stalled, the less hurry there is.
  [[nodiscard]] Duration next_period(std::span<Activity* const> busy) const;
  /// Call it just after advancing. Throws `FailureFound`.
  void tick(std::span<Activity* const> busy, Duration elapsed);
  void note_post() noexcept { quiet_ = {}; }
  /// Whether this rank has posted and moved nothing for a good part of the time to a warning.
  [[nodiscard]] bool has_been_quiet() const noexcept { return 2 * quiet_ > options_.stall_warning; }
  void on_query(int from, const Query& query, std::span<Activity* const> busy);
  /// Throws `FailureFound`.
  void on_status(int from, Status status, std::span<Activity* const> busy);

 private:
  enum class Purpose : std::uint8_t { deadlock, census, warning, timeout };

  struct QueryRound {
    Purpose purpose;
    Activity* activity;  // To be trusted only while it is among the busy.
    std::uint64_t progress;
    Answers answers;
    int missing;
    Duration waited{};
  };

  /// A rank that is blocked writing, and how far it had come.
  struct Blocked {
    int rank;
    std::uint64_t progress;

    friend bool operator==(const Blocked&, const Blocked&) = default;
  };

  [[nodiscard]] bool needs_late_answers(const QueryRound& round) const;
  void examine(Activity& activity, Duration elapsed, std::size_t activities);
  void check_links(const Activity& activity) const;
  bool ask_awaited(Activity& activity);
  void keep_next_few(const Activity& activity, std::vector<int>& awaited);
  void query_all(Purpose purpose, Activity& activity);
  void conclude(std::span<Activity* const> busy);
  [[nodiscard]] bool all_are_stuck(const Answers& answers) const;
  void look_for_deadlock(const Activity& activity, const Answers& answers);
  [[nodiscard]] std::string describe_stall(const Activity& activity, const Answers& answers,
                                           Duration length) const;

  const Network& network_;
  const std::set<int>& departed_;
  int rank_;
  int world_;
  Options options_;
  Hooks hooks_;
  Duration turn_;
  Duration quiet_{};
  int askers_left_ = 1;  // In this tick.

  std::map<const Activity*, int> last_asked_;  // By those that wait for more than a few.
  std::map<GroupId, Duration> yielding_;       // For how much longer, to another rank's round.
  std::optional<QueryRound> query_round_;
  std::uint64_t query_rounds_ = 0;
  GroupId suspected_group_ = 0;
  std::vector<Blocked> suspected_cycle_;
};

}  // namespace uvcoll::detail
