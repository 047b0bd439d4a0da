#pragma once

// A future's inputs all live in its own executor. One from elsewhere is imported: a copy stands for
// it, and gets its result.

#include <exception>
#include <memory>

#include "loop/executor.hpp"

namespace uvcoll::detail {

struct Import {
  /// Gives the copy its result, unless it has one. Call it with no lock.
  void resolve(Outcome outcome, std::exception_ptr error) noexcept;

  std::shared_ptr<Executor> from;
  std::shared_ptr<Executor> to;
  FutureState* source;  // Guarded by `from`, and null once its result has been taken.
  FutureState* copy;    // Guarded by `to`, and null once it is ready.
};

/// Makes the copy of `source` in `to`. Running `relay` on the source gives it its result.
struct NewImport {
  NewImport(FutureState& source, const std::shared_ptr<Executor>& to);

  Pending copy;
  std::unique_ptr<Continuation> relay;
};

/// A loop leaves the jobs of other loops to those, whose threads their continuations expect.
enum class Poller : bool { wait, app_loop };

/// For a thread that waits in `executor`: advances the jobs without a thread that its imports come
/// from. Returns when to do so again, or `deadline` if that is sooner.
Deadline poll_sources(Executor& executor, Lock& lock, Deadline deadline,
                      Poller poller = Poller::wait);

}  // namespace uvcoll::detail
