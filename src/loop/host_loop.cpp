#include "loop/host_loop.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace uvcoll::detail {

HostLoop::HostLoop(uv_loop_t* host, int inner_descriptor, Turn turn)
    : host_(host), inner_descriptor_(inner_descriptor), turn_(std::move(turn)) {}

void HostLoop::call_in(std::chrono::milliseconds delay) {
  if (!on_host_thread()) return;
  // A copy, since the turn may let go of the last reference to the rank.
  static constexpr auto take_turn = [](auto* handle, auto... /*events*/) {
    const Turn turn = static_cast<HostLoop*>(handle->data)->turn_;
    turn();
  };
  if (!handles_) {
    handles_ = {
        open_handle(std::make_unique<uv_poll_t>(), this, uv_poll_init, host_, inner_descriptor_),
        open_handle(std::make_unique<uv_timer_t>(), this, uv_timer_init, host_)};
    const uv_poll_cb on_news = [](uv_poll_t* handle, int, int) { take_turn(handle); };
    check_uv(uv_poll_start(handles_->inner.get(), UV_READABLE, on_news), "watch the rank's loop");
  }
  // Never zero: libuv 1.44 would run such a timer again and again, and nothing else.
  const auto timeout = static_cast<std::uint64_t>(std::max<std::int64_t>(delay.count(), 1));
  uv_timer_start(handles_->timer.get(), [](uv_timer_t* handle) { take_turn(handle); }, timeout, 0);
}

void HostLoop::disengage() {
  if (on_host_thread()) handles_.reset();
}

}  // namespace uvcoll::detail
