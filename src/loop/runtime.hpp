#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string_view>
#include <uvcoll/options.hpp>

#include "loop/executor.hpp"
#include "loop/progress_driver.hpp"
#include "loop/rank_state.hpp"
#include "loop/waiter.hpp"

namespace uvcoll::detail {

/// Owns all that belongs to one rank of one job, and starts and stops it.
///
/// The job is over when it fails, or when its last group has closed. Its thread, descriptors and
/// mappings go then. Handles and futures keep only its memory, as an executor with no driver.
class Runtime final : public Executor, public RunningJob {
 public:
  /// What a job leaves to the next generation.
  struct Legacy {
    RankSetup::Regroup regroup;
    RegroupHints hints;
    Descriptor claim;
    Options options;
    DiagnosticSettings diagnostics;
    Processors processors;
  };

  static std::shared_ptr<Runtime> start(RankSetup setup, const Options& options,
                                        const DiagnosticSettings& diagnostics);
  /// The process's running job, or null if it has none or several.
  static std::shared_ptr<Runtime> only_one();

  Runtime(RankSetup setup, const Options& options, const DiagnosticSettings& diagnostics);

  // These take the lock themselves.

  /// The first handle, for the whole job, is counted from the start.
  void add_handle();
  /// Closes `group`, if there is one. The last handle waits for every close, if it may.
  void remove_handle(std::shared_ptr<Group>& group) noexcept;
  /// Takes its place once the job is sealed, and in a signal handler's `exit`. True if it has, and
  /// then the handle must not be destroyed.
  bool abandon_handle() noexcept;
  void abort(std::string_view reason) noexcept;
  /// For `Comm::memory`. It works in a forked child too.
  std::pmr::memory_resource* heap();
  /// Closes every group. Throws if the job has failed.
  void finish();
  /// Posts a barrier that nobody waits for, so that the job fails if a member never began it.
  void check_attendance(Group& group);
  /// For `regroup`, whose misuse it throws. The job must have failed, unless ranks are `excluded`.
  Legacy take_legacy(std::vector<int> excluded);

  /// Gives up what is pending, and stops. Peers go on unless they need this rank.
  void leave_now();
  bool leave(Ending ending) noexcept override;
  bool advance_close() noexcept override;
  void await_end(Ending ending) noexcept override;
  [[nodiscard]] bool is_driven_by_callers() const noexcept override {
    return state.tuned.progress == Progress::caller && state.tuned.loop == nullptr;
  }

  // As an executor.

  [[nodiscard]] bool has_job() const noexcept override { return true; }
  bool wait(Lock& lock, const FutureState& future, Deadline deadline) override {
    const bool ready = waiter.wait(lock, future, deadline);
    if (may_be_ending) wind_down(lock, deadline);
    return ready;
  }
  void drive_until(Lock& lock, const std::function<bool()>& done, Deadline deadline) override;
  bool poll(Lock& lock) override;
  void schedule(Lock& lock) override;
  bool cancel(FutureState& receive) override;
  [[nodiscard]] bool needs_polling() const noexcept override {
    return !driver.runs_continuations();
  }
  [[nodiscard]] bool has_app_loop() const noexcept override { return driver.has_app_loop(); }
  void fail_job(Lock& lock, std::string_view deed) override;
  [[nodiscard]] SharedFailure job_failure() const noexcept override {
    return state.engine.failure();
  }

  RankState state;
  ProgressDriver driver;
  Waiter waiter;

 private:
  /// Stopping takes longer only if a peer is out of reach, or a continuation is slow.
  static constexpr std::chrono::milliseconds time_to_stop{100};

  void release(Lock& lock, std::shared_ptr<Group>& group);
  void post_unwatched(Group& group, Kind kind);
  void start_closing(Group& group);
  void forgo_regroup();
  void abandon_calls();
  void wait_until_idle(Lock& lock);
  void wind_down(Lock& lock, Deadline deadline);
  /// Stops before the caller goes on, so that the job's resources are gone, unless that takes long.
  void linger(Lock& lock, Deadline deadline);
  bool stop(Lock& lock, Deadline deadline);
  void depart(bool success);
  void depart_in_handler(bool success);
  void seal_for_exit(bool success) noexcept override;

  const Options options_;
  const DiagnosticSettings diagnostics_;
  /// Made in advance, since `exit` may have interrupted `malloc`.
  const SharedFailure has_left_;
  std::atomic<std::pmr::memory_resource*> heap_ = nullptr;
  int handles_ = 1;
  /// The last handle went where it could not wait for the close, and nobody waits for it yet.
  bool closes_later_ = false;
  bool waited_for_stop_ = false;
};

}  // namespace uvcoll::detail
