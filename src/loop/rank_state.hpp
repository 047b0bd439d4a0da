#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <uvcoll/options.hpp>

#include "engine/engine.hpp"
#include "loop/completions.hpp"
#include "loop/fair_mutex.hpp"
#include "loop/trace.hpp"
#include "transport/system_network.hpp"

namespace uvcoll::detail {

/// What a rank is to tell about itself.
struct DiagnosticSettings {
  LogLevel log_level = LogLevel::warn;
  std::string trace_path;  // Empty for no trace.
};

/// What a rank's drivers share: the posting thread, threads that wait, and the loop. Whoever holds
/// the lock may drive.
struct RankState {
  RankState(RankSetup setup, const Options& options, const DiagnosticSettings& diagnostics)
      : rank(setup.rank),
        world(setup.world),
        log(rank, diagnostics.log_level),
        trace(diagnostics.trace_path.empty()
                  ? nullptr
                  : std::make_unique<Trace>(diagnostics.trace_path, setup, log)),
        tuned(tuned_for(setup, options)),
        network(std::move(setup), options,
                {[this](int from, Bytes notice) { engine.receive(from, notice); },
                 [this](int peer) { engine.note_departure(peer); },
                 [this](int peer, const std::string& message) {
                   engine.fail({Failure::Type::peer, peer, message});
                 }}),
        engine(network, rank, world, tuned, [this](const std::string& text) { log.warn(text); }) {
    waits_.reserve(4 * static_cast<std::size_t>(world));
  }

  /// Across hosts, algorithms are chosen for the slowest link.
  static Options tuned_for(const RankSetup& setup, Options options) {
    if (!setup.directory.empty()) options.transport = Transport::tcp;
    return options;
  }

  /// Hands a call to the engine, and returns its number if it is a collective.
  std::uint64_t post(Group& group, FutureState& future) {
    ++calls_in_flight;
    if (trace && is_message(future.call.kind)) trace->begin_message(future, group.members());
    return engine.post(group, future);
  }

  /// Settles the futures of the calls that have finished.
  void collect() {
    for (RequestQueue& finished = engine.finished(); !finished.empty(); --calls_in_flight) {
      Request& request = finished.pop();
      if (trace && is_message(request.call.kind)) trace->end_message(request);
      completions.settle(static_cast<FutureState&>(request));
    }
  }

  /// Advances calls, then runs continuations. True if anything happened.
  bool step(Lock& lock) {
    const bool moved = engine.advance();
    collect();
    if (!completions.can_run() || Completions::inside_continuation()) return moved;
    completions.run_due(lock);
    return true;
  }

  /// What the latest step stopped at, if it moved nothing.
  std::span<const LinkWait> waits() {
    waits_.clear();
    engine.add_waits(waits_);
    return waits_;
  }

  [[nodiscard]] bool has_work() const noexcept { return engine.busy() || completions.can_run(); }

  const int rank;
  const int world;
  const Log log;
  const std::unique_ptr<Trace> trace;  // Usually null.
  const Options tuned;
  FairMutex mutex;
  SystemNetwork network;
  Engine engine;
  Completions completions;
  std::size_t calls_in_flight = 0;
  bool waiter_drives = false;  // A waiting thread is spinning, so nobody else need.
  bool failure_seen = false;   // By the application, so it need not be logged.

 private:
  std::vector<LinkWait> waits_;
};

}  // namespace uvcoll::detail
