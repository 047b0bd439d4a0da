#pragma once

#include <uv.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// Throws an `Error` if a libuv call returned one.
void check_uv(int status, std::string_view attempt);

/// Closes a libuv handle, whose memory must live until the loop says so.
struct CloseHandle {
  template <class Handle>
  void operator()(Handle* handle) const noexcept {
    uv_close(reinterpret_cast<uv_handle_t*>(handle), [](uv_handle_t* closed) {
      const std::unique_ptr<Handle> memory(reinterpret_cast<Handle*>(closed));
    });
  }
};

template <class Handle>
using UvHandle = std::unique_ptr<Handle, CloseHandle>;

/// Runs `init(loop, handle, args...)` on `memory`, and points the handle's data at `owner`.
template <class Handle, class Init, class... Args>
UvHandle<Handle> open_handle(std::unique_ptr<Handle> memory, void* owner, Init init,
                             uv_loop_t* loop, Args... args) {
  check_uv(init(loop, memory.get(), args...), "open a libuv handle");
  memory->data = owner;
  return UvHandle<Handle>(memory.release());
}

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
