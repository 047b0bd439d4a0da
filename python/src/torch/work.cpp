#include "torch/work.hpp"

#include <ATen/record_function.h>

#include "common/interpreter.hpp"

namespace uvcoll::python {
namespace {

/// The base class allocates for the profiler whenever it gets a title.
bool is_profiling() {
  return at::getStepCallbacksUnlessEmpty(at::RecordScope::USER_SCOPE).has_value();
}

}  // namespace

Work::Work(int rank, std::uint64_t sequence, const Description& description, bool profiles)
    : c10d::Work(rank, description.type, profiles ? description.title : nullptr,
                 profiles ? std::optional(description.inputs.vec()) : std::nullopt),
      sequence_(sequence),
      outputs_(description.outputs.vec()) {}

Work::Work(int rank, std::uint64_t sequence, const Description& description)
    : Work(rank, sequence, description, is_profiling()) {}

Work::~Work() {
  call.let_go([this] { return std::make_shared<std::vector<c10::Storage>>(std::move(kept)); });
}

void Work::start() {
  if (epilogue || recordFunctionEndCallback_) complete_in_background();
}

void Work::complete_in_background() {
  if (call.poll()) return complete();
  call.when_done([self = c10::intrusive_ptr<Work>::reclaim_copy(this)] { self->complete(); });
}

void Work::complete() {
  if (claimed_.test_and_set()) return;
  std::exception_ptr error;
  try {
    source_ = call.result().source;
    if (epilogue) epilogue();
  } catch (...) {
    error = std::current_exception();
    if (global_ranks) error = with_global_ranks(error, *global_ranks);
  }
  // `finish` would run it under the mutex, and it may take the GIL.
  if (const auto end_of_record = std::exchange(recordFunctionEndCallback_, nullptr))
    end_of_record();
  finish(error);

  std::unique_lock lock(mutex_);
  has_looked_for_future_ = true;
  const auto future = future_;
  const HookOrder::Hold hold = std::move(hold_);
  lock.unlock();
  if (!future) return;
  const HookOrder::InCallback in_callback(hold);
  settle(*future);
}

void Work::settle(c10::ivalue::Future& future) const {
  exception_ ? future.setError(exception_) : future.markCompleted(outputs_);
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  std::unique_lock lock(mutex_);
  if (future_) return future_;
  future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
  const bool is_complete = has_looked_for_future_;
  if (!is_complete) hold_ = order->hold_later_calls(c10d::isP2POp(opType_));
  lock.unlock();
  is_complete ? settle(*future_) : complete_in_background();
  return future_;
}

bool Work::isCompleted() {
  if (call.poll()) complete();
  return c10d::Work::isCompleted();
}

bool Work::isSuccess() const { return !exception(); }

std::exception_ptr Work::exception() const {
  const_cast<Work*>(this)->isCompleted();
  return c10d::Work::exception();
}

bool Work::wait(std::chrono::milliseconds timeout) try {
  if (!call.wait(timeout.count() > 0 ? Timeout(timeout) : std::nullopt)) {
    throw TimeoutError(c10::str("Operation timed out: the call has not finished within ",
                                timeout.count(), " ms, and goes on"));
  }
  complete();
  std::unique_lock lock(mutex_);
  cv_.wait(lock, [this] { return completed_; });
  const auto future = future_;
  lock.unlock();
  if (future) future->wait();  // Another thread may be about to settle it.
  if (exception_) std::rethrow_exception(exception_);
  return true;
} catch (const CancelledError&) {
  return false;
} catch (const Interrupted&) {
  throw_python_error();
}

void Work::abort() {
  if (!call.cancel() && !call.poll()) {
    throw UsageError(
        "only a receive that has no message yet can be aborted; abort the process group");
  }
}

int Work::sourceRank() const {
  if (!const_cast<Work*>(this)->isCompleted())
    throw UsageError("the source is not known before the receive has finished");
  return source_;
}

std::vector<at::Tensor> Work::result() {
  if (!isCompleted()) throw UsageError("the call has no result yet; wait for it first");
  if (exception_) std::rethrow_exception(exception_);
  return outputs_;
}

}  // namespace uvcoll::python
