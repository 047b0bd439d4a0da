#include "common/posted_call.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "common/interpreter.hpp"
#include "engine/validation.hpp"
#include "loop/group_handle.hpp"

namespace uvcoll::python {
namespace {

constexpr std::chrono::duration<double> signal_period = std::chrono::milliseconds(50);

class Unpacker final : public detail::Observer {
 public:
  Unpacker(const void* staged, std::vector<View> views)
      : next_(static_cast<const std::byte*>(staged)), views_(std::move(views)) {}

  void on_ready(bool succeeded) noexcept override {
    if (!succeeded) return;
    for (const View& view : views_) view.unpack(std::exchange(next_, next_ + view.bytes()));
  }

 private:
  const std::byte* next_;
  std::vector<View> views_;
};

class CallbackStarter final : public detail::Observer {
 public:
  /// What a callback asks for, it may be about to wait for.
  explicit CallbackStarter(Callback callback)
      : callback_(std::move(callback)), urgent_(is_callback_thread()) {}

  void on_ready(bool /*succeeded*/) noexcept override {
    run_callback(std::exchange(callback_, nullptr), urgent_);
  }

 private:
  Callback callback_;
  bool urgent_;
};

/// Calls `wait_for` in short stretches, and lets signal handlers run between them.
template <class WaitFor>
bool wait_in_stretches(Timeout timeout, WaitFor wait_for) {
  const auto deadline = timeout ? detail::deadline_in(*timeout) : detail::Clock::time_point::max();
  for (auto left = timeout.value_or(signal_period); !wait_for(std::min(left, signal_period));) {
    check_signals();
    left = deadline - detail::Clock::now();
    if (left.count() <= 0) return false;
  }
  return true;
}

}  // namespace

std::string_view call_name(detail::Kind kind) noexcept { return detail::name_of(kind); }

void PostedCall::check(const Comm& comm, const detail::Call& call) {
  detail::validate(call, comm.rank(), comm.world());
}

void PostedCall::post(Comm& comm, const detail::Call& call,
                      std::unique_ptr<detail::Storage> storage) {
  auto posted = detail::GroupHandle::of(comm).post(call, std::move(storage));
  if (pending_.valid()) earlier_.push_back(std::move(pending_));
  pending_ = std::move(posted.pending);
}

void PostedCall::unpack_when_done(const void* staged, std::vector<View> views) {
  pending_.observe(std::make_unique<Unpacker>(staged, std::move(views)));
}

bool PostedCall::poll() {
  if (is_known_ready()) return true;
  if (!pending_.poll()) return false;
  ready_.store(true, std::memory_order_release);
  return true;
}

bool PostedCall::wait(Timeout timeout) {
  if (is_known_ready()) return true;
  given_up_.store(true, std::memory_order_relaxed);
  if (!wait_in_stretches(timeout, [this](auto limit) { return pending_.wait_for(limit); })) {
    return false;
  }
  ready_.store(true, std::memory_order_release);
  return true;
}

std::size_t PostedCall::wait_any(std::span<PostedCall* const> calls, Timeout timeout) {
  std::vector<const detail::Pending*> inputs;
  inputs.reserve(calls.size());
  for (const PostedCall* call : calls) inputs.push_back(&call->pending_);
  for (PostedCall* call : calls) call->given_up_ = true;
  std::size_t first = 0;
  wait_in_stretches(timeout, [&](auto limit) {
    first = detail::Pending::wait_any(inputs, limit);
    return first != calls.size();
  });
  if (first != calls.size()) calls[first]->ready_ = true;
  return first;
}

void PostedCall::when_done(Callback callback) {
  pending_.observe(std::make_unique<CallbackStarter>(std::move(callback)));
  pending_.hand_over();
}

bool PostedCall::goes_on() noexcept try {
  // Whoever gave up on a receive will post another, and this one would take its message.
  if (given_up_) cancel();
  return pending_.valid() && !poll();
} catch (const UsageError&) {  // This is a forked child, where nothing goes on.
  return false;
}

// NOLINTNEXTLINE(*-exception-escape): only if memory runs out.
void PostedCall::keep_until_done(std::shared_ptr<void> buffers) noexcept {
  earlier_.push_back(std::move(pending_));
  const auto calls = std::make_shared<std::vector<detail::Pending>>(std::move(earlier_));
  calls->back().observe(
      std::make_unique<CallbackStarter>([calls, buffers = std::move(buffers)] {}));
}

}  // namespace uvcoll::python
