#pragma once

#include <pthread.h>

#include <optional>
#include <utility>

#include "base/clock.hpp"

namespace uvcoll::detail {

/// A thread that can be joined with a deadline, which `std::thread` cannot. It gets none of the
/// application's signals, and is detached if it is never joined.
class Thread {
 public:
  Thread() = default;
  /// Throws an `Error` that names the limits in the way.
  Thread(const char* name, void* (*run)(void*), void* argument);
  Thread(Thread&& other) noexcept : id_(std::exchange(other.id_, std::nullopt)) {}
  Thread& operator=(Thread&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Thread() {
    if (id_) ::pthread_detach(*id_);
  }

  [[nodiscard]] bool is_this_thread() const noexcept { return id_ == ::pthread_self(); }
  /// False if the thread is still there.
  bool join(Deadline deadline) noexcept;

 private:
  std::optional<pthread_t> id_;
};

}  // namespace uvcoll::detail
