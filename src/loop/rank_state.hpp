#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <uvcoll/options.hpp>
#include <vector>

#include "engine/engine.hpp"
#include "loop/executor.hpp"
#include "loop/trace.hpp"
#include "transport/system_network.hpp"

namespace uvcoll::detail {

/// What a rank is to tell about itself.
struct DiagnosticSettings {
  LogThreshold log_threshold = LogThreshold::warn;
  std::string trace_path;  // Empty for no trace.
};

/// What a rank's drivers share: the posting thread, threads that wait, and the loop. Whoever holds
/// the executor's lock may drive.
struct RankState {
  RankState(Executor& owner, RankSetup setup, const Options& options,
            const DiagnosticSettings& diagnostics)
      : executor(owner),
        rank(setup.rank),
        world(setup.world),
        origin(setup.origin()),
        claim(std::move(setup.claim)),
        regroup(std::exchange(setup.regroup, nullptr)),
        withdraw(std::move(setup.withdraw)),
        trace(diagnostics.trace_path.empty()
                  ? nullptr
                  : std::make_unique<Trace>(diagnostics.trace_path, setup, warn_later())),
        tuned(tuned_for(setup, options)),
        network(std::move(setup), options,
                {[this](int from, Bytes notice) { engine.receive(from, notice); },
                 [this](int peer) { engine.note_departure(peer); },
                 [this](int peer, Loss loss, const std::string& message) {
                   engine.fail({Failure::Type::peer, peer, message, loss == Loss::cut_off});
                 }}),
        engine(network, rank, world, tuned, warn_later()) {
    waits_.reserve(4 * static_cast<std::size_t>(world));
  }

  /// Hosts may spell the default in either way.
  static Options tuned_for(const RankSetup& setup, Options options) {
    const bool same_plans = options.transport == Transport::shm || options.mode != Mode::concurrent;
    if (!setup.directory.empty() && same_plans) options.transport = Transport::automatic;
    return options;
  }

  /// Hands a call to the engine, and returns its number if it is a collective.
  std::uint64_t post(Group& group, FutureState& future) {
    ++calls_in_flight;
    if (future.call.combiner != nullptr) {
      future.combiner.watch = &reductions;
      future.combiner.function = std::exchange(future.call.combiner, &future.combiner);
    }
    if (trace && is_message(future.call.kind)) trace->begin_message(future, group.members());
    return engine.post(group, future);
  }

  /// Settles the futures of the calls that have finished.
  void collect() {
    for (RequestQueue& finished = engine.finished(); !finished.empty(); --calls_in_flight) {
      Request& request = finished.pop();
      if (trace && is_message(request.call.kind)) trace->end_message(request);
      if (request.failure || request.call.kind == Kind::close) note_end();
      executor.completions.settle(static_cast<FutureState&>(request));
    }
  }

  /// Advances calls, then runs continuations. True if anything happened.
  bool step(Lock& lock, Sweep sweep = Sweep::all) {
    const bool moved = engine.advance(sweep);
    collect();
    if (!executor.completions.can_run() || ContinuationScope::active()) return moved;
    executor.completions.run_due(lock);
    return true;
  }

  /// What the latest step stopped at, if it moved nothing.
  std::span<const LinkWait> waits(Sweep sweep) {
    waits_.clear();
    engine.add_waits(waits_, sweep);
    return waits_;
  }

  /// Asks to be woken when the calls can go on, and then looks once more, since a peer may have
  /// written just before. True if something moved after all.
  bool arm(Sleeper sleeper, Interests& interests) {
    if (HostMemory* host = network.host_memory()) host->expect_wake(sleeper);
    network.arm(waits(Sweep::all), interests);
    engine.arm();
    const bool moved = engine.advance();
    collect();
    return moved;
  }

  [[nodiscard]] bool has_work() const noexcept {
    return engine.busy() || executor.completions.can_run();
  }

  [[nodiscard]] bool waiter_drives() const noexcept { return spinning_waiter != 0; }

  /// Whether the job has failed or closed, so that no call needs the network any more.
  [[nodiscard]] bool over() const noexcept {
    return engine.failure() || (!engine.has_groups() && groups_to_come == 0);
  }

  /// For a job that is over. One that may yet be regrouped is still the launcher's.
  void release_claim() {
    if (regroup && (!engine.failure() || !may_regroup)) {
      regroup = nullptr;
      if (withdraw) withdraw(!engine.failure());
    }
    if (!regroup) claim = {};
  }

  /// Logs the warnings that arose under the lock, and releases it meanwhile.
  void log_warnings(Lock& lock) {
    if (warnings.empty()) return;
    const std::vector<std::string> due = std::exchange(warnings, {});
    lock.unlock();
    for (const std::string& text : due) executor.log(LogLevel::warn, text);
    lock.lock();
  }

  Executor& executor;
  const int rank;
  const int world;
  const Origin origin;
  Descriptor claim;
  RankSetup::Regroup regroup;
  std::function<void(bool has_closed)> withdraw;
  bool may_regroup = true;  // Until the application has let go of the job.
  std::vector<std::string> warnings;
  std::unique_ptr<Trace> trace;  // Usually null.
  const Options tuned;
  SystemNetwork network;
  Engine engine;
  ReductionWatch reductions;
  std::size_t calls_in_flight = 0;
  int groups_to_come = 1;              // The whole job's at first, and then those of splits.
  std::uintptr_t spinning_waiter = 0;  // While a waiting thread drives, nobody else need.

 private:
  Engine::Warn warn_later() {
    return [this](const std::string& text) { warnings.push_back(text); };
  }

  /// Before anyone hears of the end, since even its continuation may call `init` again.
  [[gnu::cold]] void note_end() {
    if (!over()) return;
    executor.may_be_ending = true;
    release_claim();
    if (!engine.failure() && network.flushed()) network.shut_down();
  }

  std::vector<LinkWait> waits_;
};

}  // namespace uvcoll::detail
