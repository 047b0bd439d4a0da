#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <unordered_set>
#include <uvcoll/errors.hpp>
#include <uvcoll/options.hpp>

#include "base/log.hpp"
#include "base/process_hooks.hpp"
#include "loop/completions.hpp"
#include "loop/future_pool.hpp"

namespace uvcoll::detail {

/// Where futures live: the lock that guards them, and the queue of their continuations.
///
/// A job's `Runtime` is one. This class by itself is for futures of no job, such as a `Promise`'s.
/// It has no driver, so whoever makes a continuation due runs it.
class Executor : public std::enable_shared_from_this<Executor> {
 public:
  explicit Executor(Log given_log = {}) : log_(given_log) {}
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Throws a `UsageError` in a forked child, and in a reduction function.
  [[nodiscard]] Lock lock() { return Lock(mutex); }

  /// For what must not throw. Runs `action(lock)`, and returns false if the lock is sealed, before
  /// or meanwhile. In a reduction function `lock` is empty: this thread holds it further up.
  template <class Action>
  bool quietly(Action action) noexcept {  // NOLINT(*-exception-escape): only if memory runs out.
    try {
      Lock held(mutex, std::try_to_lock);
      if (!held && !contend_quietly(held)) return false;
      action(held);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  /// Call it without the lock.
  void log(LogLevel level, std::string_view text) const noexcept;

  [[nodiscard]] virtual bool has_job() const noexcept { return false; }

  // The rest need the lock, and may release it for a while.

  FutureState& new_future() { return futures.take(*this); }
  /// Queues `action` as a continuation.
  void run_later(std::function<void()> action, Poster poster = 0);
  /// Gives a derived future its result.
  void resolve(Lock& lock, FutureState& state, Outcome outcome, std::exception_ptr error);

  /// For the application's own waits, which a continuation may not make. False if time ran out.
  virtual bool wait(Lock& lock, const FutureState& future, Deadline deadline);
  /// Does what it can until `done()`, or until the deadline.
  virtual void drive_until(Lock& lock, const std::function<bool()>& done, Deadline deadline);
  /// Does what can be done without waiting, and says whether that was anything.
  virtual bool poll(Lock& /*lock*/) { return false; }
  /// Sees to it that the continuations that are due will run.
  virtual void schedule(Lock& lock);

  /// For a receive that is not ready. False if a message has matched it.
  virtual bool cancel(FutureState& /*receive*/) { return false; }

  /// Whether calls advance only inside waits and polls.
  [[nodiscard]] virtual bool needs_polling() const noexcept { return false; }
  [[nodiscard]] virtual bool has_app_loop() const noexcept { return false; }
  /// Fails the job, with the message "rank N `deed`".
  virtual void fail_job(Lock& /*lock*/, std::string_view /*deed*/) {}
  [[nodiscard]] virtual SharedFailure job_failure() const noexcept { return nullptr; }

  FairMutex mutex;
  Completions completions;
  FuturePool futures;
  std::unordered_set<Import*> imports;  // Those that are not ready yet.
  std::chrono::milliseconds stall_warning = Options().stall_warning;
  bool may_be_ending = false;  // Until then, a wait for a ready future has nothing to do.
  bool failure_seen = false;   // By the application, so it need not be logged.

 protected:
  /// For an `exit` that has interrupted this thread's work under the lock, or is a signal
  /// handler's.
  virtual void seal_for_exit(bool success) noexcept;

  const Log log_;

 private:
  bool contend_quietly(Lock& lock);
  void seal(const char* reason) noexcept;

  ForkHook fork_hook_{[this] {
    ContinuationScope::forget();
    seal(
        "this Comm or Future was inherited through fork, and only the parent may use it; the child "
        "may connect or spawn for itself");
  }};
};

[[noreturn]] void refuse_to_wait();

}  // namespace uvcoll::detail
