#pragma once

#include <uv.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "base/fair_mutex.hpp"

namespace uvcoll::detail {

/// Throws an `Error` if a libuv call returned one.
void check_uv(int status, std::string_view attempt);

/// Closes a libuv handle, whose memory must live until the loop says so. The callback is the C
/// library's, since the application's loop may get to it after this library has been unloaded.
struct CloseHandle {
  void operator()(void* handle) const noexcept {
    uv_close(static_cast<uv_handle_t*>(handle), reinterpret_cast<uv_close_cb>(&std::free));
  }
};

template <class Handle>
using UvHandle = std::unique_ptr<Handle, CloseHandle>;

struct FreeMemory {
  void operator()(void* memory) const noexcept { std::free(memory); }
};

/// A handle that has yet to be opened.
template <class Handle>
struct BlankHandle : std::unique_ptr<Handle, FreeMemory> {
  BlankHandle() : BlankHandle::unique_ptr(static_cast<Handle*>(std::calloc(1, sizeof(Handle)))) {
    if (!*this) throw std::bad_alloc();
  }
};

/// Runs `init(loop, handle, args...)` on `memory`, and points the handle's data at `owner`.
template <class Handle, class Init, class... Args>
UvHandle<Handle> open_handle(BlankHandle<Handle> memory, void* owner, Init init, uv_loop_t* loop,
                             Args... args) {
  check_uv(init(loop, memory.get(), args...), "open a libuv handle");
  memory->data = owner;
  return UvHandle<Handle>(memory.release());
}

/// A libuv loop that is run one sleep at a time. Only `wake` may be called from several threads.
///
/// It polls descriptors and leaves the reads and writes to the caller, because `uv_write` cannot be
/// cancelled and because any thread may then do them. In a forked child it does nothing.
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
  /// Whether this thread is inside `sleep`, and so must be in a signal handler.
  [[nodiscard]] bool sleeps_here() const noexcept { return sleeper_ == this_thread_id(); }

  /// Takes over this signal's disposition, which suits a command but not a library call.
  void catch_signal(int signal);
  std::vector<int> take_signals() { return std::exchange(signals_, {}); }

  /// For another loop to watch: it is readable whenever `sleep` would return at once.
  [[nodiscard]] int lend_descriptor() noexcept {
    lent_ = true;
    return uv_backend_fd(loop_.get());
  }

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
  void in_forked_child() noexcept;
  void update_watches(std::span<const Interest> interests);
  Watch& watch_for(const SharedDescriptor& descriptor);
  static void on_ready(uv_poll_t* handle, int status, int events);

  std::unique_ptr<uv_loop_t, CloseLoop> loop_;
  UvHandle<uv_async_t> waker_;
  UvHandle<uv_timer_t> timer_;
  std::vector<UvHandle<uv_signal_t>> signal_handles_;
  std::vector<Watch> watches_;  // By descriptor number.
  std::vector<BlankHandle<uv_poll_t>> spare_handles_;
  std::vector<const Descriptor*> ready_;
  std::vector<int> signals_;
  std::atomic<std::uintptr_t> sleeper_ = 0;
  bool lent_ = false;
  std::atomic<bool> inherited_ = false;
  ForkHook fork_hook_{[this] { in_forked_child(); }};
};

}  // namespace uvcoll::detail
