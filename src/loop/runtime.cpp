#include "loop/runtime.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <utility>
#include <uvcoll/errors.hpp>

#include "loop/engine/validation.hpp"

namespace uvcoll::detail {

namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_spare_states = 16384;

thread_local constinit bool exiting = false;

/// `exit` destroys the calling thread's thread-locals before any static, such as a static `Comm`.
void watch_for_exit() {
  struct Sentinel {
    Sentinel() = default;
    Sentinel(const Sentinel&) = delete;
    Sentinel& operator=(const Sentinel&) = delete;
    ~Sentinel() { exiting = true; }
  };
  static thread_local const Sentinel sentinel;
}

/// Why a destructor must not wait for a peer just now, or nothing if it may.
std::string_view reason_not_to_wait() {
  if (std::uncaught_exceptions() != 0) return "while an exception was unwinding";
  if (exiting) return "while exiting";
  return Completions::inside_continuation() ? "inside a continuation" : "";
}

/// Exchanges the process's latest runtime for `next`, if that is not null.
std::shared_ptr<Runtime> latest_runtime(const std::shared_ptr<Runtime>& next) {
  static std::mutex mutex;
  static std::weak_ptr<Runtime> latest;
  const std::scoped_lock lock(mutex);
  if (next) latest = next;
  return latest.lock();
}

std::string what_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

}  // namespace

Runtime::Runtime(Placement placement, const Options& options, const Diagnostics& diagnostics)
    : core_(std::move(placement), options, diagnostics),
      attendant_(core_),
      frugal_(core_.world > 1 && exceeds_cpu_quota(core_.world)) {
  spare_states_.reserve(most_spare_states);
}

std::shared_ptr<Runtime> Runtime::start(Placement placement, const Options& options,
                                        const Diagnostics& diagnostics) {
  watch_for_exit();
  auto runtime = std::make_shared<Runtime>(std::move(placement), options, diagnostics);
  Core& core = runtime->core_;
  const Lock lock = runtime->lock();
  core.network.tell(Network::supervisor, encode_notice(Joined{}));
  core.log.debug(fmt::format("joined a world of {}: mode {}, algorithm {}, transport {}",
                             core.world, to_string(options.mode), to_string(options.algorithm),
                             to_string(options.transport)));
  runtime->attendant_.start(options, runtime);
  return latest_runtime(runtime);
}

std::shared_ptr<Runtime> Runtime::current() {
  if (auto latest = latest_runtime(nullptr)) return latest;
  auto idle = std::make_shared<Runtime>(Placement(), Options(), Diagnostics());
  idle->stopped_ = true;
  return latest_runtime(idle);
}

// Groups.

void Runtime::join() {
  const Lock lock = this->lock();
  ++members_;
}

std::shared_ptr<Group> Runtime::open_group(GroupId id, std::vector<int> members) {
  const Lock lock = this->lock();
  core_.log.debug("opened a group of " + list_ranks(members));
  auto group = core_.engine.open_group(id, std::move(members));
  if (core_.trace) group->collectives().trace_on(core_.trace->open_track(group->circle()));
  return group;
}

void Runtime::leave(std::shared_ptr<Group> group) noexcept {
  Lock lock = this->lock();
  const bool last = --members_ == 0;
  const bool abrupt = std::uncaught_exceptions() != 0 || exiting;
  if (last && abrupt) abandon_calls();
  if (group) start_closing(*group);
  group.reset();  // Under the lock, since it gives memory back to the engine.
  core_.collect();

  if (!last) {
    attendant_.summon();
    return;
  }
  if (abrupt || !Completions::inside_continuation()) {
    if (!abrupt) wait_until_idle(lock);
    if (!abrupt && core_.engine.failure() && !failure_seen_) {
      core_.log.error(core_.engine.failure()->message);
    }
    attendant_.stop(lock);
    core_.step(lock);
  } else {
    attendant_.stop_when_idle();
  }
  stop_keeping_states(lock);
}

void Runtime::finish() {
  Lock lock = this->lock();
  for (const auto& group : core_.engine.open_groups()) start_closing(*group);
  wait_until_idle(lock);
  if (core_.engine.failure()) core_.engine.failure()->raise();
  attendant_.stop(lock);
}

void Runtime::depart() {
  Lock lock = this->lock();
  if (stopped_) return;
  abandon_calls();
  attendant_.stop(lock);
}

void Runtime::abandon_calls() {
  core_.engine.abandon(
      {Failure::Type::peer, core_.rank, fmt::format("rank {} has left the job", core_.rank)});
  core_.collect();
}

void Runtime::flush_trace() {
  if (!core_.trace) return;
  const Lock lock = this->lock();
  core_.trace->flush();
}

void Runtime::start_closing(Group& group) {
  if (group.circle().closing) return;
  State& state = new_state();
  state.assign({.kind = Kind::close}, nullptr, {});
  state.dropped = true;
  ++core_.calls_in_flight;
  core_.engine.post(group, state);
}

void Runtime::wait_until_idle(Lock& lock) {
  const auto idle = [this] { return !core_.engine.busy() && core_.completions.idle(); };
  core_.collect();
  drive_until(lock, idle, std::nullopt);
  core_.log.debug(core_.engine.failure() ? "failed: " + core_.engine.failure()->message : "closed");
}

/// Spare states refer to the runtime, and would keep it alive for ever.
void Runtime::stop_keeping_states(Lock& lock) {
  stopped_ = true;
  const auto spare = std::move(spare_states_);
  lock.unlock();
}

// Posting and waiting.

Runtime::Posted Runtime::post(Group& group, const Call& call, std::unique_ptr<Storage> storage,
                              const CallLists& lists) {
  const Circle& circle = group.circle();
  validate(call, storage != nullptr, lists, circle.rank, circle.world());

  const Lock lock = this->lock();
  if (call.kind != Kind::close) {
    if (circle.closing) throw UsageError("this group has been closed");
    if (core_.calls_in_flight >= max_calls_in_flight) {
      throw UsageError(fmt::format(
          "a rank may have {} calls in flight; wait for some of them first", max_calls_in_flight));
    }
  }
  State& state = new_state();
  state.assign(call, std::move(storage), lists);
  state.borrows = !state.owns() && call.kind != Kind::barrier && call.kind != Kind::close;
  const std::size_t bytes = std::max(state.call.in.count, call.out.count) * call.element.bytes;
  ++core_.calls_in_flight;
  if (core_.trace && is_message(call.kind)) core_.trace->begin_message(state, circle);
  const std::uint64_t sequence = core_.engine.post(group, state);
  // Whoever runs a continuation drives on afterwards. And a wait inside one then fails every time,
  // not only when a peer happens to be late.
  if (!Completions::inside_continuation()) core_.engine.advance();
  core_.collect();
  attendant_.after_post(bytes);
  return {Pending(&state), sequence};
}

void Runtime::poll(Lock& lock) {
  if (Completions::inside_continuation()) return;
  if (attendant_.lets_caller_turn()) attendant_.turn(lock, 0ms);
  core_.step(lock);
  attendant_.after_visit();
}

bool Runtime::wait(Lock& lock, const State& state, Deadline deadline) {
  if (state.ready) return true;
  if (Completions::inside_continuation()) {
    throw UsageError(
        "a continuation or a coroutine must not wait, since nothing else can run meanwhile; "
        "return the future from it, or co_await it");
  }
  attendant_.before_wait();
  return drive_until(lock, [&state] { return state.ready; }, deadline);
}

template <class Done>
bool Runtime::drive_until(Lock& lock, Done done, Deadline deadline) {
  const auto overdue = [&] { return deadline && Clock::now() >= *deadline; };
  const auto peers_run_elsewhere = [this] {
    return core_.network.waits_for_other_cores(core_.waits());
  };
  do {
    if (!core_.waiter_drives) {
      core_.waiter_drives = true;
      for (Patience patience(frugal_); !done(); core_.mutex.give_way()) {
        if (core_.step(lock)) {
          patience.renew();
        } else if (!patience.pause(peers_run_elsewhere)) {
          break;
        } else if (attendant_.wants_watching()) {
          attendant_.summon();
        }
        if (done() || overdue()) break;
      }
      core_.waiter_drives = false;
    }
    if (!done()) sleep(lock, deadline);
  } while (!done() && !overdue());
  // Another waiter, if there is one, takes over what is left.
  core_.completions.wake_sleepers();
  attendant_.after_visit();
  return done();
}

void Runtime::sleep(Lock& lock, Deadline deadline) {
  if (!core_.waiter_drives && attendant_.lets_caller_turn() && core_.engine.busy()) {
    EventLoop::Timeout most;
    if (deadline) most = std::max(0ms, std::chrono::floor<Duration>(*deadline - Clock::now()));
    attendant_.turn(lock, most);
  } else if (!deadline || Clock::now() < *deadline) {
    attendant_.summon();
    core_.completions.sleep(lock, deadline);
  }
}

// Futures.

State& Runtime::new_state() {
  if (spare_states_.empty()) {
    auto state = std::make_unique<State>();
    state->runtime = shared_from_this();
    return *state.release();
  }
  State& state = *spare_states_.back().release();
  spare_states_.pop_back();
  state.ready = state.borrows = state.dropped = state.sourceless = false;
  return state;
}

void Runtime::release(Lock& lock, State& state) noexcept {
  std::unique_ptr<State> owned(&state);
  if (!stopped_ && spare_states_.size() < most_spare_states) {
    spare_states_.push_back(std::move(owned));
  }
  lock.unlock();  // Before the state goes, and perhaps this runtime with it.
}

void Runtime::settle(State& state) {
  core_.completions.settle(state);
  if (core_.completions.can_run()) attendant_.summon();
}

void Runtime::attach(Lock& lock, State& state, std::unique_ptr<Continuation> next, bool at_once) {
  state.continuation = std::move(next);
  if (state.ready && at_once) {
    core_.completions.run_now(lock, state);
    if (!core_.has_work()) return;
  } else if (state.ready) {
    core_.completions.defer(state);
  }
  attendant_.summon();
}

void Runtime::drop(Lock& lock, State& state) noexcept {
  if (!state.ready && state.borrows) {
    if (const std::string_view reason = reason_not_to_wait(); reason.empty()) {
      drive_until(lock, [&state] { return state.ready; }, std::nullopt);
    } else {
      fail_for_dropped_borrow(reason);
      // What is left waits on no peer: continuations, which may use the caller's variables.
      const auto over = [&] { return state.ready || core_.completions.idle(); };
      if (!Completions::inside_continuation()) drive_until(lock, over, std::nullopt);
    }
  }
  if (!state.ready) {
    state.dropped = true;
    lock.unlock();
    return;
  }
  // The value may be the application's, so it is destroyed after the lock is released.
  const auto storage = std::move(state.storage);
  const auto error = std::exchange(state.error, nullptr);
  state.failure.reset();
  if (error && !core_.engine.failure()) {
    core_.log.warn("nobody took a future that had failed: " + what_of(error));
  }
  release(lock, state);
}

void Runtime::fail_for_dropped_borrow(std::string_view circumstance) {
  core_.engine.fail({Failure::Type::peer, core_.rank,
                     fmt::format("rank {} dropped the future of an unfinished borrowing call {}",
                                 core_.rank, circumstance)});
  core_.collect();
  attendant_.summon();
}

}  // namespace uvcoll::detail
