#include "loop/runtime.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "base/call_stack.hpp"

namespace uvcoll::detail {

Runtime::Runtime(RankSetup setup, const Options& options, const DiagnosticSettings& diagnostics)
    : Executor({setup.rank, diagnostics.log_threshold}),
      state(*this, std::move(setup), options, diagnostics),
      driver(state),
      waiter(state, driver),
      options_(options),
      diagnostics_(diagnostics),
      has_left_(std::make_shared<const Failure>(fault_of(state.rank, "has left the job"))) {
  stall_warning = options.stall_warning;
}

std::shared_ptr<Runtime> Runtime::start(RankSetup setup, const Options& options,
                                        const DiagnosticSettings& diagnostics) {
  // A job that ended by itself, with no handle left, still has a thread to be joined.
  for (const std::shared_ptr<RunningJob>& job : running_jobs()) {
    auto& earlier = static_cast<Runtime&>(*job);
    if (earlier.driver.stopped())
      earlier.quietly([&](Lock& lock) { earlier.stop(lock, Clock::now()); });
  }

  const std::optional<PeerError> failure = setup.failure;
  auto runtime = std::make_shared<Runtime>(std::move(setup), options, diagnostics);
  RankState& state = runtime->state;
  runtime->log(LogLevel::debug,
               fmt::format("joined a world of {}: mode {}, algorithm {}, transport {}, order {}",
                           state.world, to_string(options.mode), to_string(options.algorithm),
                           to_string(options.transport), to_string(options.order)));
  Lock lock = runtime->lock();
  add_running_job(runtime);
  try {
    runtime->futures.open();
    if (failure) {
      state.engine.abandon(Failure{Failure::Type::peer, failure->rank(), failure->what()});
    } else {
      const Joined joined{options.encrypt, options.survive};
      state.network.send_notice(Network::supervisor, encode_notice(joined));
    }
    runtime->driver.start(options, runtime);
  } catch (const std::exception& error) {
    runtime->fail_job(lock, fmt::format("failed to start: {}", error.what()));
    runtime->stop(lock, std::nullopt);
    throw;
  }
  return runtime;
}

std::shared_ptr<Runtime> Runtime::only_one() {
  auto jobs = running_jobs();
  std::erase_if(jobs, [](const auto& job) { return static_cast<Runtime&>(*job).driver.stopped(); });
  return jobs.size() == 1 ? std::static_pointer_cast<Runtime>(jobs.front()) : nullptr;
}

std::pmr::memory_resource* Runtime::heap() {
  if (heap_ != nullptr) return heap_;
  stay_loaded();  // The heap outlives the job. This takes the loader's lock, so not under ours.
  if (!quietly([this](Lock&) { heap_ = state.network.heap(); }))
    heap_ = SharedHeap::create(nullptr);
  return heap_;
}

// Closing and failing.

void Runtime::add_handle() {
  const Lock lock = this->lock();
  ++handles_;
  ++state.groups_to_come;
}

void Runtime::remove_handle(std::shared_ptr<Group>& group) noexcept {
  const bool done = quietly([&](Lock& lock) {
    if (lock) {
      release(lock, group);
    } else {
      run_later([this, group = std::move(group)]() mutable { remove_handle(group); });
    }
  });
  if (!done) leak(std::pair(shared_from_this(), std::move(group)));
}

void Runtime::release(Lock& lock, std::shared_ptr<Group>& group) {
  const bool last = --handles_ == 0;
  const bool exiting = last && exit_is_running();
  const bool unwinding = last && std::uncaught_exceptions() != 0;
  if (last) forgo_regroup();
  if (exiting) depart(true);
  if (unwinding) abandon_calls();
  group ? start_closing(*group) : void(--state.groups_to_come);
  state.collect();

  const bool waits =
      last && !exiting && !ContinuationScope::active() && !signal_handler_is_running();
  if (waits) {
    wait_until_idle(lock);
    stop(lock, std::nullopt);
    wind_down(lock, std::nullopt);
  } else if (!exiting) {
    closes_later_ = last;
    may_be_ending = may_be_ending || last || state.over();
    // In a continuation of the job's own, the wait that runs it goes on to finish the close.
    if (last && !state.over() && !completions.runs_here()) driver.close_in_background();
    schedule(lock);
  }
  // Only now, since continuations may still have used their `Comm`. And under the lock, since it
  // gives memory back to the engine.
  group.reset();
  if (!waits) return;

  const SharedFailure failure = state.engine.failure();
  const bool is_news = failure && failure != has_left_ && !failure_seen && !unwinding;
  lock.unlock();
  log(LogLevel::debug, failure ? "failed: " + failure->message : "closed");
  if (is_news) log(LogLevel::error, failure->message);
}

void Runtime::finish() {
  Lock lock = this->lock();
  for (const auto& group : state.engine.open_groups()) start_closing(*group);
  state.collect();
  wait_until_idle(lock);
  if (state.engine.failure()) state.engine.failure()->raise();
  if (state.over()) stop(lock, std::nullopt);
  lock.unlock();
  log(LogLevel::debug, "closed");
}

void Runtime::leave_now() {
  Lock lock = this->lock();
  forgo_regroup();
  abandon_calls();
  stop(lock, std::nullopt);
}

void Runtime::abort(std::string_view reason) noexcept {
  const std::string deed = fmt::format("aborted the job{}{}", reason.empty() ? "" : ": ", reason);
  // Two jobs' reduction functions that abort each other's must not wait for each other's locks.
  const bool in_function = ReductionWatch::inside_function();
  if (in_function && !mutex.held_here() &&
      state.reductions.fail_after_function(fault_of(state.rank, deed))) {
    return;
  }
  quietly([&](Lock& lock) {
    if (state.over()) return;
    failure_seen = true;
    fail_job(lock, deed);
    // The caller may be about to exit, and a peer on another host may have yet to be told.
    if (!in_function && !ContinuationScope::active()) linger(lock, std::nullopt);
  });
}

void Runtime::fail_job(Lock& lock, std::string_view deed) {
  if (state.over()) return;
  if (lock) {
    state.engine.fail(fault_of(state.rank, deed));
    state.collect();
    driver.request_progress();
    return;
  }
  state.network.cancel_zero_copy();
  if (state.reductions.fail_after_function(fault_of(state.rank, deed))) return;
  // A signal handler has interrupted the engine.
  run_later(
      [this, deed = std::string(deed)] { quietly([&](Lock& held) { fail_job(held, deed); }); });
}

[[gnu::cold]] void Runtime::post_unwatched(Group& group, Kind kind) {
  FutureState& call = new_future();
  call.assign({.kind = kind}, nullptr);
  call.dropped = true;
  state.post(group, call);
}

[[gnu::cold]] void Runtime::start_closing(Group& group) {
  if (!group.members().closing) post_unwatched(group, Kind::close);
}

void Runtime::abandon_calls() {
  if (!state.over()) state.engine.abandon(has_left_);
  state.collect();
}

// Waiting, and stopping once the job is over.

void Runtime::drive_until(Lock& lock, const std::function<bool()>& done, Deadline deadline) {
  waiter.drive_until(lock, done, deadline);
  schedule(lock);
}

void Runtime::wait_until_idle(Lock& lock) {
  waiter.drive_until(lock, [this] { return !state.engine.busy() && completions.idle(); });
}

bool Runtime::poll(Lock& lock) {
  const bool moved = waiter.poll(lock);
  if (state.over()) schedule(lock);
  return moved;
}

bool Runtime::cancel(FutureState& receive) {
  if (!receive.receives_in->cancel(receive)) return false;
  state.collect();
  driver.after_use();  // A close may have been waiting for it.
  return true;
}

void Runtime::schedule(Lock& lock) {
  if (lock && state.over() && !ContinuationScope::active()) stop(lock, Clock::now());
  driver.stopped() && !driver.has_thread() ? Executor::schedule(lock) : driver.request_progress();
}

[[gnu::cold]] void Runtime::wind_down(Lock& lock, Deadline deadline) {
  if (ContinuationScope::active()) return;
  if (driver.halted()) {
    lock.unlock();
    yield_to_exit();
    lock.lock();
    return;
  }
  if (closes_later_ && driver.is_up_to_callers() && !exit_is_running()) {
    closes_later_ = !waiter.drive_until(lock, [this] { return state.over(); }, deadline);
  }
  if (!state.over()) return;
  if (!std::exchange(waited_for_stop_, true)) linger(lock, deadline);
  schedule(lock);
}

void Runtime::linger(Lock& lock, Deadline deadline) {
  // With neither a continuation nor a peer in the way, only a busy machine can make it slow.
  constexpr int most_tries = 20;
  for (int tries = 0; lock && tries != most_tries; ++tries) {
    if (stop(lock, earlier(Clock::now() + time_to_stop, deadline))) return;
    if (!completions.idle() || !state.network.flushed()) return;
  }
}

bool Runtime::stop(Lock& lock, Deadline deadline) {
  if (!lock || !driver.stop(lock, deadline)) return false;
  futures.close();
  remove_running_job(*this);
  return true;
}

}  // namespace uvcoll::detail
