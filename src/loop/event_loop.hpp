#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "loop/uv_handle.hpp"

namespace uvcoll::detail {

/// A libuv loop that is run one sleep at a time. Only `wake` may be called from several threads.
///
/// It polls descriptors and leaves the reads and writes to the caller, because `uv_write` cannot be
/// cancelled and because any thread may then do them.
class EventLoop {
 public:
  using Timeout = std::optional<std::chrono::milliseconds>;

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  /// Sleeps until an interest is met, a signal is caught, `wake` is called or time is up. Returns
  /// the descriptors that are ready.
  std::span<const Descriptor* const> sleep(std::span<const Interest> interests, Timeout timeout);
  void wake() noexcept;

  /// Takes over this signal's disposition, which suits a command but not a library call.
  void catch_signal(int signal);
  std::vector<int> take_signals() { return std::exchange(signals_, {}); }

  /// Readable whenever `sleep` would return at once, so that another loop can watch this one.
  [[nodiscard]] int descriptor() const noexcept { return uv_backend_fd(loop_.get()); }

 private:
  struct CloseLoop {
    void operator()(uv_loop_t* loop) const noexcept;
  };

  struct Watch {
    SharedDescriptor descriptor;  // Outlives the handle.
    UvHandle<uv_poll_t> handle;
    int events = 0;
    int wanted = 0;
  };

  static std::unique_ptr<uv_loop_t, CloseLoop> open_loop();
  void update_watches(std::span<const Interest> interests);
  Watch& watch_for(const SharedDescriptor& descriptor);
  static void on_ready(uv_poll_t* handle, int status, int events);

  std::unique_ptr<uv_loop_t, CloseLoop> loop_;
  UvHandle<uv_async_t> waker_;
  UvHandle<uv_timer_t> timer_;
  std::vector<UvHandle<uv_signal_t>> signal_handles_;
  std::vector<Watch> watches_;  // By descriptor number.
  std::vector<std::unique_ptr<uv_poll_t>> spare_handles_;
  std::vector<const Descriptor*> ready_;
  std::vector<int> signals_;
};

}  // namespace uvcoll::detail
