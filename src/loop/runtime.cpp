#include "loop/runtime.hpp"

#include <fmt/format.h>

#include <exception>
#include <utility>

#include "loop/process_state.hpp"

namespace uvcoll::detail {

Runtime::Runtime(RankSetup setup, const Options& options, const DiagnosticSettings& diagnostics)
    : state(std::move(setup), options, diagnostics), driver(state), waiter(state, driver) {}

std::shared_ptr<Runtime> Runtime::start(RankSetup setup, const Options& options,
                                        const DiagnosticSettings& diagnostics) {
  watch_for_exit();
  auto runtime = std::make_shared<Runtime>(std::move(setup), options, diagnostics);
  RankState& state = runtime->state;
  const Lock lock = runtime->lock();
  state.network.send_notice(Network::supervisor, encode_notice(Joined{}));
  state.log.debug(fmt::format("joined a world of {}: mode {}, algorithm {}, transport {}",
                              state.world, to_string(options.mode), to_string(options.algorithm),
                              to_string(options.transport)));
  runtime->driver.start(options, runtime);
  return latest_runtime(runtime);
}

std::shared_ptr<Runtime> Runtime::current() {
  if (auto latest = latest_runtime()) return latest;
  auto idle = std::make_shared<Runtime>(RankSetup(), Options(), DiagnosticSettings());
  Lock lock = idle->lock();
  idle->futures.close(lock);
  return latest_runtime(idle);
}

void Runtime::add_handle() {
  const Lock lock = this->lock();
  ++handles_;
}

void Runtime::remove_handle(std::shared_ptr<Group> group) noexcept {
  Lock lock = this->lock();
  const bool last = --handles_ == 0;
  const bool abrupt = std::uncaught_exceptions() != 0 || exiting;
  if (last && abrupt) abandon_calls();
  if (group) start_closing(*group);
  group.reset();  // Under the lock, since it gives memory back to the engine.
  state.collect();

  if (!last) {
    driver.request_progress();
    return;
  }
  if (abrupt || !Completions::inside_continuation()) {
    if (!abrupt) wait_until_closed(lock);
    if (!abrupt && state.engine.failure() && !state.failure_seen) {
      state.log.error(state.engine.failure()->message);
    }
    driver.stop(lock);
    state.step(lock);
  } else {
    driver.stop_when_idle();
  }
  futures.close(lock);
}

void Runtime::finish() {
  Lock lock = this->lock();
  for (const auto& group : state.engine.open_groups()) start_closing(*group);
  wait_until_closed(lock);
  if (state.engine.failure()) state.engine.failure()->raise();
  driver.stop(lock);
}

void Runtime::depart() {
  Lock lock = this->lock();
  if (futures.closed()) return;
  abandon_calls();
  driver.stop(lock);
}

void Runtime::flush_trace() {
  if (!state.trace) return;
  const Lock lock = this->lock();
  state.trace->flush();
}

void Runtime::abandon_calls() {
  state.engine.abandon(
      {Failure::Type::peer, state.rank, fmt::format("rank {} has left the job", state.rank)});
  state.collect();
}

void Runtime::start_closing(Group& group) {
  if (group.members().closing) return;
  FutureState& close = futures.take(shared_from_this());
  close.assign({.kind = Kind::close}, nullptr);
  close.dropped = true;
  state.post(group, close);
}

void Runtime::wait_until_closed(Lock& lock) {
  state.collect();
  waiter.drive_until(lock, [this] { return !state.engine.busy() && state.completions.idle(); });
  state.log.debug(state.engine.failure() ? "failed: " + state.engine.failure()->message : "closed");
}

}  // namespace uvcoll::detail
