#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <uvcoll/detail/pending.hpp>
#include <uvcoll/options.hpp>
#include <vector>

#include "loop/future_state.hpp"
#include "loop/progress_driver.hpp"
#include "loop/rank_state.hpp"

namespace uvcoll::detail {

inline constexpr std::size_t max_calls_in_flight = std::size_t{1} << 20U;

/// One rank, as the application's threads meet it: they post, wait and let go of futures here.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  using Deadline = std::optional<Clock::time_point>;

  struct Posted {
    Pending pending;
    std::uint64_t sequence;  // Of a collective.
  };

  static std::shared_ptr<Runtime> start(RankSetup setup, const Options& options,
                                        const DiagnosticSettings& diagnostics);
  /// The latest to have started, for results that have no source to take theirs from.
  static std::shared_ptr<Runtime> current();

  Runtime(RankSetup setup, const Options& options, const DiagnosticSettings& diagnostics);

  [[nodiscard]] Lock lock() { return Lock(state_.mutex); }
  [[nodiscard]] int world() const noexcept { return state_.world; }

  // Groups. The rank runs from its first `join` to its last `leave`.

  void join();
  std::shared_ptr<Group> open_group(GroupId id, std::vector<int> members);
  /// Closes `group`, if there is one. The last to leave waits for every close, if it may.
  void leave(std::shared_ptr<Group> group) noexcept;
  /// Closes every group and stops. Throws if the job has failed.
  void finish();
  /// For a process that is exiting with success but has not closed: tells the others that it has
  /// left, and not died.
  void depart();
  /// For a process that is about to end with no destructors run.
  void flush_trace();

  Posted post(Group& group, const Call& call, std::unique_ptr<Storage> storage,
              const CallLists& lists);
  /// Does what can be done without waiting.
  void poll(Lock& lock);

  // Futures. All need the lock.

  FutureState& new_state();
  /// False if the deadline came first.
  bool wait(Lock& lock, const FutureState& state, Deadline deadline);
  void settle(FutureState& state);
  void attach(Lock& lock, FutureState& state, std::unique_ptr<Continuation> next, bool at_once);
  /// Lets go of a future. Releases the lock.
  void drop(Lock& lock, FutureState& state) noexcept;
  /// Takes back a state whose value and error are gone. Releases the lock.
  void release(Lock& lock, FutureState& state) noexcept;
  void fail_for_dropped_borrow(std::string_view circumstance);
  void note_failure_seen(const Failure& failure) noexcept {
    failure_seen_ = failure_seen_ || &failure == state_.engine.failure().get();
  }

 private:
  template <class Done>
  bool drive_until(Lock& lock, Done done, Deadline deadline);
  void sleep(Lock& lock, Deadline deadline);
  void abandon_calls();
  void start_closing(Group& group);
  void wait_until_idle(Lock& lock);
  void stop_keeping_states(Lock& lock);

  RankState state_;
  ProgressDriver driver_;
  const bool over_quota_;
  int members_ = 0;
  bool stopped_ = false;
  bool failure_seen_ = false;
  std::vector<std::unique_ptr<FutureState>> spare_states_;
};

}  // namespace uvcoll::detail
