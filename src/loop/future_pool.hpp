#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "base/fair_mutex.hpp"
#include "loop/future_state.hpp"

namespace uvcoll::detail {

/// Recycles the states behind futures, so that a steady stream of calls allocates nothing. Every
/// member needs the executor's lock.
class FuturePool {
 public:
  /// Spare states keep their executor alive, so only a running job's pool has any.
  void open() { spare_.reserve(most_spare); }
  void close() noexcept { spare_ = decltype(spare_)(); }

  /// `owner` is the executor that holds this pool.
  template <class Owner>
  FutureState& take(Owner& owner) {
    if (spare_.empty()) {
      auto state = std::make_unique<FutureState>();
      state->executor = owner.shared_from_this();
      return *state.release();
    }
    FutureState& state = *spare_.back().release();
    spare_.pop_back();
    state.ready = state.lends = state.borrows = state.dropped = state.is_late = false;
    state.poster = 0;
    state.receives_in = nullptr;
    return state;
  }

  /// Takes back a state whose value and error are gone. Releases the lock.
  void give_back(Lock& lock, FutureState& state) noexcept {
    std::unique_ptr<FutureState> owned(&state);
    if (spare_.size() != spare_.capacity()) spare_.push_back(std::move(owned));
    lock.unlock();  // Before the state goes, and perhaps the executor with it.
  }

 private:
  static constexpr std::size_t most_spare = 16384;

  std::vector<std::unique_ptr<FutureState>> spare_;
};

}  // namespace uvcoll::detail
