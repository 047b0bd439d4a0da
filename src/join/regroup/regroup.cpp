#include "join/regroup/regroup.hpp"

#include <csignal>
#include <exception>
#include <memory>
#include <utility>
#include <uvcoll/promise.hpp>

#include "base/thread.hpp"
#include "join/start_job.hpp"
#include "loop/group_handle.hpp"

namespace uvcoll {
namespace detail {
namespace {

struct Regrouping {
  Comm start_next_job() {
    // The listeners of the old vote close as this ends, whichever way.
    RankSetup setup =
        join_as("regroup", [this] { return std::exchange(legacy.regroup, nullptr)(legacy.hints); });
    setup.claim = std::move(legacy.claim);
    setup.processors = legacy.processors;
    // A supervisor would tell of a member that is lost before it has spoken to any other.
    const bool checks_attendance = !setup.supervisor && setup.world > 1;
    const auto runtime = Runtime::start(std::move(setup), legacy.options, legacy.diagnostics);
    Comm comm = GroupHandle::whole_job(runtime);
    if (checks_attendance) runtime->check_attendance(GroupHandle::of(comm).group());
    return comm;
  }

  void fail() {
    legacy.claim = {};
    promise.set_exception(std::current_exception());
  }

  static void* run_as_thread(void* argument) {
    const std::unique_ptr<Regrouping> self(static_cast<Regrouping*>(argument));
    set_signal_mask_of_children(self->starters_mask);
    try {
      self->promise.set_value(self->start_next_job());
    } catch (...) {
      self->fail();
    }
    return nullptr;
  }

  Runtime::Legacy legacy;
  Promise<Comm> promise{};
  sigset_t starters_mask = signal_mask_of_children();
};

}  // namespace

Future<Comm> regroup(const Comm& comm, std::vector<int> excluded) {
  auto regrouping = std::make_unique<Regrouping>(
      Regrouping{GroupHandle::of(comm).runtime()->take_legacy(std::move(excluded))});
  Future<Comm> future = regrouping->promise.get_future();
  const Options& options = regrouping->legacy.options;
  if (options.progress == Progress::caller || options.loop != nullptr) {
    try {
      regrouping->promise.set_value(regrouping->start_next_job());
    } catch (const Error&) {  // What an interpreter's interrupt throws is for the caller.
      regrouping->fail();
    }
    return future;
  }
  const Thread detached("uvcoll regroup", Regrouping::run_as_thread, regrouping.get());
  (void)regrouping.release();  // NOLINT(bugprone-unused-return-value): the thread has it.
  return future;
}

}  // namespace detail

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the job.
Future<Comm> Comm::regroup() { return detail::regroup(*this); }

}  // namespace uvcoll
