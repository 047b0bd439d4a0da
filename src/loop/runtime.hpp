#pragma once

#include <memory>
#include <uvcoll/options.hpp>

#include "loop/future_pool.hpp"
#include "loop/progress_driver.hpp"
#include "loop/rank_state.hpp"
#include "loop/waiter.hpp"

namespace uvcoll::detail {

/// Owns the parts of one rank, and starts and stops them. The rank runs for as long as it has a
/// `GroupHandle`; futures keep only its memory.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  static std::shared_ptr<Runtime> start(RankSetup setup, const Options& options,
                                        const DiagnosticSettings& diagnostics);
  /// The latest to have started, for results that have no source to take theirs from.
  static std::shared_ptr<Runtime> current();

  Runtime(RankSetup setup, const Options& options, const DiagnosticSettings& diagnostics);

  /// Guards all four parts.
  [[nodiscard]] Lock lock() { return Lock(state.mutex); }

  void add_handle();
  /// Closes `group`, if there is one. The last handle waits for every close, if it may.
  void remove_handle(std::shared_ptr<Group> group) noexcept;
  /// Closes every group and stops. Throws if the job has failed.
  void finish();
  /// For a process that is exiting with success but has not closed: tells the others that it has
  /// left, and not died.
  void depart();
  /// For a process that is about to end with no destructors run.
  void flush_trace();

  RankState state;
  ProgressDriver driver;
  Waiter waiter;
  FuturePool futures;

 private:
  void abandon_calls();
  void start_closing(Group& group);
  void wait_until_closed(Lock& lock);

  int handles_ = 0;
};

}  // namespace uvcoll::detail
