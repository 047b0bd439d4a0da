#include "common/group.hpp"

#include <cstdlib>
#include <mutex>
#include <vector>

#include "base/call_stack.hpp"
#include "common/interpreter.hpp"
#include "common/per_process.hpp"
#include "common/posted_call.hpp"
#include "join/regroup/regroup.hpp"
#include "loop/group_handle.hpp"

namespace uvcoll::python {
namespace {

using namespace std::chrono_literals;
using Comms = std::vector<std::shared_ptr<Comm>>;

constexpr auto time_for_peers_to_close = 100ms;

bool may_leave(const Comm& comm) {
  const detail::GroupHandle& handle = detail::GroupHandle::of(comm);
  const detail::Lock lock = handle.runtime()->lock();
  return handle.group().may_leave() && handle.runtime()->state.network.has_delivered();
}

/// The others may have any amount of work left, and a close that timed out would fail their job.
Future<void> close_patiently(Comm& comm) {
  comm.set_timeout({});
  return comm.close();
}

/// Errors are left to the last `Comm`'s destructor, which logs those that nobody has seen.
void close_all(const Comms& comms, void (*between_waits)()) {
  std::vector<Future<void>> closes;
  for (const auto& comm : comms) closes.push_back(close_patiently(*comm));
  const auto deadline = detail::Clock::now() + time_for_peers_to_close;
  for (std::size_t i = 0; i != comms.size(); ++i) {
    const auto may_stop = [&] { return detail::Clock::now() >= deadline && may_leave(*comms[i]); };
    while (!may_stop() && !closes[i].wait_for(20ms)) between_waits();
  }
}

/// The groups that an exit has to close.
class OpenGroups {
 public:
  /// It is made after the first job, so its handler runs before the one that leaves the jobs.
  OpenGroups() { (void)::on_exit(close_at_exit, this); }

  void add(const std::shared_ptr<Comm>& comm) {
    const std::lock_guard lock(mutex_);
    if (comms_.size() == comms_.capacity()) {
      std::erase_if(comms_, [](const std::weak_ptr<Comm>& known) { return known.expired(); });
    }
    comms_.push_back(comm);
  }

  void close() try {
    if (forks_ != detail::fork_count()) return;
    Comms open;
    for (const std::lock_guard lock(mutex_); const auto& known : std::exchange(comms_, {})) {
      if (auto comm = known.lock()) open.push_back(std::move(comm));
    }
    detail::leak(open);
    close_all(open, [] {});
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): the exit has interrupted a call.
  }

 private:
  static void close_at_exit(int status, void* self) {
    // A signal handler may have interrupted `malloc`, so the rank then just leaves.
    if (status == 0 && !detail::signal_handler_is_running())
      static_cast<OpenGroups*>(self)->close();
  }

  const unsigned forks_ = detail::fork_count();
  std::mutex mutex_;
  std::vector<std::weak_ptr<Comm>> comms_;
};

}  // namespace

Group::Group(Comm comm) : comm_(std::make_shared<Comm>(std::move(comm))) {
  per_process<OpenGroups>().add(comm_);
}

Group::~Group() {
  // The interpreter is ending, and only the exit's status will tell whether that is a failure.
  if (callbacks_have_stopped()) {
    detail::leak(std::move(comm_));
    return;
  }
  try {
    PostedCall close;
    close.adopt(close_patiently(*comm_));
    close.let_go([this] { return std::move(comm_); });
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): this is a forked child.
  }
}

bool Group::has_thread() const {
  return detail::GroupHandle::of(*comm_).runtime()->state.tuned.progress == Progress::thread;
}

bool Group::has_regrouped() const {
  detail::Runtime& runtime = *detail::GroupHandle::of(*comm_).runtime();
  const detail::Lock lock = runtime.lock();
  return runtime.state.tuned.survive && runtime.job_failure() && !runtime.state.regroup;
}

Comm Group::regroup_without(std::vector<int> excluded) const {
  Future<Comm> next = detail::regroup(*comm_, std::move(excluded));
  while (!next.wait_for(50ms)) check_signals();
  return next.get();
}

void Group::leave_all() {
  per_process<OpenGroups>().close();
  detail::leave_running_jobs({});
}

void Group::shut_down(std::initializer_list<const Group*> groups) {
  Comms comms;
  for (const Group* group : groups) comms.push_back(group->comm_);
  close_all(comms, check_signals);
  detail::GroupHandle::of(*comms.front()).runtime()->leave_now();
}

}  // namespace uvcoll::python
