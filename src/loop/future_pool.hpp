#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "loop/fair_mutex.hpp"
#include "loop/future_state.hpp"

namespace uvcoll::detail {

/// Recycles the states behind futures, so that a steady stream of calls allocates nothing. Every
/// member needs the rank's lock.
class FuturePool {
 public:
  FuturePool() { spare_.reserve(most_spare); }

  /// `owner` is the runtime that holds this pool.
  FutureState& take(const std::shared_ptr<Runtime>& owner) {
    if (spare_.empty()) {
      auto state = std::make_unique<FutureState>();
      state->runtime = owner;
      return *state.release();
    }
    FutureState& state = *spare_.back().release();
    spare_.pop_back();
    state.ready = state.borrows = state.dropped = state.sourceless = false;
    return state;
  }

  /// Takes back a state whose value and error are gone. Releases the lock.
  void give_back(Lock& lock, FutureState& state) noexcept {
    std::unique_ptr<FutureState> owned(&state);
    if (!closed_ && spare_.size() < most_spare) spare_.push_back(std::move(owned));
    lock.unlock();  // Before the state goes, and perhaps the runtime with it.
  }

  /// Keeps no more states, since they would keep their runtime alive for ever. Releases the lock.
  void close(Lock& lock) {
    closed_ = true;
    const auto spare = std::move(spare_);
    lock.unlock();
  }

  [[nodiscard]] bool closed() const noexcept { return closed_; }

 private:
  static constexpr std::size_t most_spare = 16384;

  std::vector<std::unique_ptr<FutureState>> spare_;
  bool closed_ = false;
};

}  // namespace uvcoll::detail
