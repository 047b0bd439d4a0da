#include "torch/hook_order.hpp"

#include <torch/csrc/autograd/graph_task.h>

#include <optional>

#include "common/interpreter.hpp"

namespace uvcoll::python {
namespace {

thread_local constinit bool in_hooks_callback = false;

/// DDP's own reduction is C++, which runs without the GIL.
bool in_python_hook() {
  return PyGILState_Check() != 0 && torch::autograd::get_current_graph_task_id() != -1;
}

}  // namespace

HookOrder::Hold HookOrder::hold_later_calls() {
  if (!in_hooks_callback && !in_python_hook()) return nullptr;
  ++holds_;
  return {this, [self = shared_from_this()](void* /*unused*/) {
            const std::lock_guard lock(self->mutex_);
            --self->holds_;
            self->released_.notify_all();
          }};
}

void HookOrder::await_turn() {
  if (holds_ == 0 || in_hooks_callback) return;
  std::optional<GilReleased> released;
  if (PyGILState_Check() != 0) released.emplace();
  std::unique_lock lock(mutex_);
  released_.wait(lock, [this] { return holds_ == 0; });
}

HookOrder::InCallback::InCallback(const Hold& hold) noexcept
    : outer_(std::exchange(in_hooks_callback, in_hooks_callback || hold != nullptr)) {}

HookOrder::InCallback::~InCallback() { in_hooks_callback = outer_; }

}  // namespace uvcoll::python
