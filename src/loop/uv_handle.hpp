#pragma once

#include <uv.h>

#include <memory>
#include <string_view>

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

}  // namespace uvcoll::detail
