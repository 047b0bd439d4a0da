#include "torch/hook_order.hpp"

#include <torch/csrc/autograd/graph_task.h>
#include <unistd.h>

#include <optional>

#include "common/interpreter.hpp"

namespace uvcoll::python {
namespace {

/// Of the future whose callbacks this thread is running.
thread_local constinit const HookOrder::Hold* running_hold = nullptr;

/// DDP's own reduction is C++, which runs without the GIL.
bool in_python_hook() {
  return PyGILState_Check() != 0 && torch::autograd::get_current_graph_task_id() != -1;
}

}  // namespace

std::shared_ptr<HookOrder> HookOrder::of_process() {
  // A forked child must not wait for its parent's callbacks.
  static constinit std::weak_ptr<HookOrder> current;
  static constinit pid_t process = 0;
  const GilHeld guards_both;
  std::shared_ptr<HookOrder> order = process == ::getpid() ? current.lock() : nullptr;
  if (!order) current = order = std::make_shared<HookOrder>();
  process = ::getpid();
  return order;
}

HookOrder::Hold HookOrder::hold_later_calls(bool is_message) {
  if (running_hold == nullptr && (is_message || !in_python_hook())) return nullptr;
  ++holds_;
  return {this, [self = shared_from_this()](void* /*unused*/) {
            const std::lock_guard lock(self->mutex_);
            --self->holds_;
            self->released_.notify_all();
          }};
}

void HookOrder::await_turn() {
  if (holds_ == 0 || running_hold != nullptr) return;
  std::optional<GilReleased> released;
  if (PyGILState_Check() != 0) released.emplace();
  std::unique_lock lock(mutex_);
  released_.wait(lock, [this] { return holds_ == 0; });
}

HookOrder::InCallback::InCallback(const Hold& hold) noexcept
    : outer_(std::exchange(running_hold, hold ? &hold : running_hold)) {}

HookOrder::InCallback::~InCallback() { running_hold = outer_; }

}  // namespace uvcoll::python
