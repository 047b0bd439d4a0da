#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <uvcoll/options.hpp>

#include "loop/completions.hpp"
#include "loop/diagnostics.hpp"
#include "loop/engine/engine.hpp"
#include "loop/fair_mutex.hpp"
#include "loop/trace.hpp"
#include "transport/host_network.hpp"

namespace uvcoll::detail {

/// What a rank's drivers share: the posting thread, threads that wait, and the loop. Whoever holds
/// the lock may drive.
struct Core {
  Core(Placement placement, const Options& options, const Diagnostics& diagnostics)
      : rank(placement.rank),
        world(placement.world),
        log(rank, diagnostics.log_level),
        trace(diagnostics.trace_path.empty()
                  ? nullptr
                  : std::make_unique<Trace>(diagnostics.trace_path, placement.job, rank, log)),
        network(std::move(placement), options,
                [this](int from, Bytes notice) { engine.receive(from, notice); }),
        engine(network, rank, world, options, [this](const std::string& text) { log.warn(text); }) {
  }

  /// Settles the futures of the calls that have finished.
  void collect() noexcept {
    for (RequestQueue& finished = engine.finished(); !finished.empty(); --calls_in_flight) {
      Request& request = finished.pop();
      if (trace && is_message(request.call.kind)) trace->end_message(request);
      completions.settle(static_cast<State&>(request));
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

  [[nodiscard]] bool has_work() const noexcept { return engine.busy() || completions.can_run(); }

  const int rank;
  const int world;
  const Log log;
  const std::unique_ptr<Trace> trace;  // Usually null.
  FairMutex mutex;
  HostNetwork network;
  Engine engine;
  Completions completions;
  std::size_t calls_in_flight = 0;
  bool waiter_drives = false;  // A waiting thread is spinning, so nobody else need.
};

}  // namespace uvcoll::detail
