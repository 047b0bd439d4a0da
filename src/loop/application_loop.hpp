#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "loop/event_loop.hpp"

namespace uvcoll::detail {

/// Lets the application's own libuv loop drive a rank's.
///
/// The rank keeps a loop of its own, which the application's watches as one descriptor. So a wait
/// never runs the application's callbacks, and may be called from them. There are handles on the
/// application's loop only while calls are pending.
class ApplicationLoop {
 public:
  /// Does what can be done now, and then calls `call_in` or `disengage`.
  using Callback = std::function<void()>;

  /// Made on the thread that runs `app_loop`. Only that thread may close the handles, so they keep
  /// `owner`, and with it this, alive.
  ApplicationLoop(uv_loop_t* app_loop, int inner_descriptor, std::weak_ptr<void> owner,
                  Callback callback);

  // These do nothing on any thread but that one.

  /// Has that loop call `callback` after `delay`, or as soon as the inner loop has news.
  void call_in(std::chrono::milliseconds delay);
  void disengage();

  [[nodiscard]] bool engaged() const noexcept { return handles_.has_value(); }

 private:
  struct Handles {
    std::shared_ptr<void> owner;
    UvHandle<uv_poll_t> inner;
    UvHandle<uv_timer_t> timer;
  };

  [[nodiscard]] bool on_app_thread() const { return std::this_thread::get_id() == thread_; }

  uv_loop_t* app_loop_;
  int inner_descriptor_;
  std::weak_ptr<void> owner_;
  Callback callback_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::optional<Handles> handles_;
};

}  // namespace uvcoll::detail
