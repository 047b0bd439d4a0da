#include "loop/runtime.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/cpu_quota.hpp"
#include "base/text.hpp"
#include "engine/validation.hpp"
#include "loop/backoff.hpp"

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

Runtime::Runtime(RankSetup setup, const Options& options, const DiagnosticSettings& diagnostics)
    : state_(std::move(setup), options, diagnostics),
      driver_(state_),
      over_quota_(state_.world > 1 && exceeds_cpu_quota(state_.world)) {
  spare_states_.reserve(most_spare_states);
}

std::shared_ptr<Runtime> Runtime::start(RankSetup setup, const Options& options,
                                        const DiagnosticSettings& diagnostics) {
  watch_for_exit();
  auto runtime = std::make_shared<Runtime>(std::move(setup), options, diagnostics);
  RankState& core = runtime->state_;
  const Lock lock = runtime->lock();
  core.network.tell(Network::supervisor, encode_notice(Joined{}));
  core.log.debug(fmt::format("joined a world of {}: mode {}, algorithm {}, transport {}",
                             core.world, to_string(options.mode), to_string(options.algorithm),
                             to_string(options.transport)));
  runtime->driver_.start(options, runtime);
  return latest_runtime(runtime);
}

std::shared_ptr<Runtime> Runtime::current() {
  if (auto latest = latest_runtime(nullptr)) return latest;
  auto idle = std::make_shared<Runtime>(RankSetup(), Options(), DiagnosticSettings());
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
  state_.log.debug("opened a group of " + list_ranks(members));
  auto group = state_.engine.open_group(id, std::move(members));
  if (state_.trace) group->collectives().trace_on(state_.trace->open_track(group->members()));
  return group;
}

void Runtime::leave(std::shared_ptr<Group> group) noexcept {
  Lock lock = this->lock();
  const bool last = --members_ == 0;
  const bool abrupt = std::uncaught_exceptions() != 0 || exiting;
  if (last && abrupt) abandon_calls();
  if (group) start_closing(*group);
  group.reset();  // Under the lock, since it gives memory back to the engine.
  state_.collect();

  if (!last) {
    driver_.request_progress();
    return;
  }
  if (abrupt || !Completions::inside_continuation()) {
    if (!abrupt) wait_until_idle(lock);
    if (!abrupt && state_.engine.failure() && !failure_seen_) {
      state_.log.error(state_.engine.failure()->message);
    }
    driver_.stop(lock);
    state_.step(lock);
  } else {
    driver_.stop_when_idle();
  }
  stop_keeping_states(lock);
}

void Runtime::finish() {
  Lock lock = this->lock();
  for (const auto& group : state_.engine.open_groups()) start_closing(*group);
  wait_until_idle(lock);
  if (state_.engine.failure()) state_.engine.failure()->raise();
  driver_.stop(lock);
}

void Runtime::depart() {
  Lock lock = this->lock();
  if (stopped_) return;
  abandon_calls();
  driver_.stop(lock);
}

void Runtime::abandon_calls() {
  state_.engine.abandon(
      {Failure::Type::peer, state_.rank, fmt::format("rank {} has left the job", state_.rank)});
  state_.collect();
}

void Runtime::flush_trace() {
  if (!state_.trace) return;
  const Lock lock = this->lock();
  state_.trace->flush();
}

void Runtime::start_closing(Group& group) {
  if (group.members().closing) return;
  FutureState& state = new_state();
  state.assign({.kind = Kind::close}, nullptr, {});
  state.dropped = true;
  ++state_.calls_in_flight;
  state_.engine.post(group, state);
}

void Runtime::wait_until_idle(Lock& lock) {
  const auto idle = [this] { return !state_.engine.busy() && state_.completions.idle(); };
  state_.collect();
  drive_until(lock, idle, std::nullopt);
  state_.log.debug(state_.engine.failure() ? "failed: " + state_.engine.failure()->message
                                           : "closed");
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
  const GroupMembers& members = group.members();
  validate(call, storage != nullptr, lists, members.rank, members.world());

  const Lock lock = this->lock();
  if (call.kind != Kind::close) {
    if (members.closing) throw UsageError("this group has been closed");
    if (state_.calls_in_flight >= max_calls_in_flight) {
      throw UsageError(fmt::format(
          "a rank may have {} calls in flight; wait for some of them first", max_calls_in_flight));
    }
  }
  FutureState& state = new_state();
  state.assign(call, std::move(storage), lists);
  state.borrows = !state.owns() && call.kind != Kind::barrier && call.kind != Kind::close;
  const std::size_t bytes = std::max(state.call.in.count, call.out.count) * call.element.bytes;
  ++state_.calls_in_flight;
  if (state_.trace && is_message(call.kind)) state_.trace->begin_message(state, members);
  const std::uint64_t sequence = state_.engine.post(group, state);
  // Whoever runs a continuation drives on afterwards. And a wait inside one then fails every time,
  // not only when a peer happens to be late.
  if (!Completions::inside_continuation()) state_.engine.advance();
  state_.collect();
  driver_.after_post(bytes);
  return {Pending(&state), sequence};
}

void Runtime::poll(Lock& lock) {
  if (Completions::inside_continuation()) return;
  if (driver_.lets_caller_turn()) driver_.turn(lock, 0ms);
  state_.step(lock);
  driver_.after_use();
}

bool Runtime::wait(Lock& lock, const FutureState& state, Deadline deadline) {
  if (state.ready) return true;
  if (Completions::inside_continuation()) {
    throw UsageError(
        "a continuation or a coroutine must not wait, since nothing else can run meanwhile; "
        "return the future from it, or co_await it");
  }
  driver_.before_wait();
  return drive_until(lock, [&state] { return state.ready; }, deadline);
}

template <class Done>
bool Runtime::drive_until(Lock& lock, Done done, Deadline deadline) {
  const auto overdue = [&] { return deadline && Clock::now() >= *deadline; };
  const auto peers_run_elsewhere = [this] {
    return state_.network.waits_for_other_cores(state_.waits());
  };
  do {
    if (!state_.waiter_drives) {
      state_.waiter_drives = true;
      for (Backoff backoff(over_quota_); !done(); state_.mutex.give_way()) {
        if (state_.step(lock)) {
          backoff.renew();
        } else if (!backoff.pause(peers_run_elsewhere)) {
          break;
        } else if (driver_.wants_watching()) {
          driver_.request_progress();
        }
        if (done() || overdue()) break;
      }
      state_.waiter_drives = false;
    }
    if (!done()) sleep(lock, deadline);
  } while (!done() && !overdue());
  // Another waiter, if there is one, takes over what is left.
  state_.completions.wake_sleepers();
  driver_.after_use();
  return done();
}

void Runtime::sleep(Lock& lock, Deadline deadline) {
  if (!state_.waiter_drives && driver_.lets_caller_turn() && state_.engine.busy()) {
    EventLoop::Timeout most;
    if (deadline) most = std::max(0ms, std::chrono::floor<Duration>(*deadline - Clock::now()));
    driver_.turn(lock, most);
  } else if (!deadline || Clock::now() < *deadline) {
    driver_.request_progress();
    state_.completions.sleep(lock, deadline);
  }
}

// Futures.

FutureState& Runtime::new_state() {
  if (spare_states_.empty()) {
    auto state = std::make_unique<FutureState>();
    state->runtime = shared_from_this();
    return *state.release();
  }
  FutureState& state = *spare_states_.back().release();
  spare_states_.pop_back();
  state.ready = state.borrows = state.dropped = state.sourceless = false;
  return state;
}

void Runtime::release(Lock& lock, FutureState& state) noexcept {
  std::unique_ptr<FutureState> owned(&state);
  if (!stopped_ && spare_states_.size() < most_spare_states) {
    spare_states_.push_back(std::move(owned));
  }
  lock.unlock();  // Before the state goes, and perhaps this runtime with it.
}

void Runtime::settle(FutureState& state) {
  state_.completions.settle(state);
  if (state_.completions.can_run()) driver_.request_progress();
}

void Runtime::attach(Lock& lock, FutureState& state, std::unique_ptr<Continuation> next,
                     bool at_once) {
  state.continuation = std::move(next);
  if (state.ready && at_once) {
    state_.completions.run_now(lock, state);
    if (!state_.has_work()) return;
  } else if (state.ready) {
    state_.completions.defer(state);
  }
  driver_.request_progress();
}

void Runtime::drop(Lock& lock, FutureState& state) noexcept {
  if (!state.ready && state.borrows) {
    if (const std::string_view reason = reason_not_to_wait(); reason.empty()) {
      drive_until(lock, [&state] { return state.ready; }, std::nullopt);
    } else {
      fail_for_dropped_borrow(reason);
      // What is left waits on no peer: continuations, which may use the caller's variables.
      const auto over = [&] { return state.ready || state_.completions.idle(); };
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
  if (error && !state_.engine.failure()) {
    state_.log.warn("nobody took a future that had failed: " + what_of(error));
  }
  release(lock, state);
}

void Runtime::fail_for_dropped_borrow(std::string_view circumstance) {
  state_.engine.fail({Failure::Type::peer, state_.rank,
                      fmt::format("rank {} dropped the future of an unfinished borrowing call {}",
                                  state_.rank, circumstance)});
  state_.collect();
  driver_.request_progress();
}

}  // namespace uvcoll::detail
