#include "loop/application_loop.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace uvcoll::detail {

ApplicationLoop::ApplicationLoop(uv_loop_t* app_loop, int inner_descriptor,
                                 std::weak_ptr<void> owner, Callback callback)
    : app_loop_(app_loop),
      inner_descriptor_(inner_descriptor),
      owner_(std::move(owner)),
      callback_(std::move(callback)) {}

void ApplicationLoop::call_in(std::chrono::milliseconds delay) {
  if (!on_app_thread()) return;
  static constexpr auto on_event = [](auto* handle, auto... /*events*/) {
    const auto& self = *static_cast<ApplicationLoop*>(handle->data);
    const auto alive = self.owner_.lock();  // The callback may let go of every other reference.
    self.callback_();
  };
  if (!handles_) {
    handles_ = {
        owner_.lock(),
        open_handle(BlankHandle<uv_poll_t>(), this, uv_poll_init, app_loop_, inner_descriptor_),
        open_handle(BlankHandle<uv_timer_t>(), this, uv_timer_init, app_loop_)};
    const uv_poll_cb on_news = [](uv_poll_t* handle, int, int) { on_event(handle); };
    check_uv(uv_poll_start(handles_->inner.get(), UV_READABLE, on_news), "watch the rank's loop");
  }
  // Never zero: libuv 1.44 would run such a timer again and again, and nothing else.
  const auto timeout = static_cast<std::uint64_t>(std::max<std::int64_t>(delay.count(), 1));
  uv_timer_start(handles_->timer.get(), [](uv_timer_t* handle) { on_event(handle); }, timeout, 0);
}

void ApplicationLoop::disengage() {
  if (on_app_thread()) handles_.reset();
}

}  // namespace uvcoll::detail
