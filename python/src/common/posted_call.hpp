#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <uvcoll/comm.hpp>
#include <vector>

#include "common/callbacks.hpp"
#include "common/view.hpp"

namespace uvcoll::python {

using Timeout = std::optional<std::chrono::duration<double>>;

std::string_view call_name(detail::Kind kind) noexcept;

/// The future of a call as Python has them: never spent, shared among threads, and dropped without
/// a wait. Its owner keeps the call's buffers, and calls `let_go` before it frees them.
class PostedCall {
 public:
  PostedCall() = default;
  PostedCall(const PostedCall&) = delete;
  PostedCall& operator=(const PostedCall&) = delete;

  /// For a call that no other thread is using.
  void take_over(PostedCall& other) noexcept { pending_ = std::move(other.pending_); }

  /// Throws what `post` would, for a bad call.
  static void check(const Comm& comm, const detail::Call& call);

  /// It may be repeated for collectives of one group, which end in order. The last stands for all.
  void post(Comm& comm, const detail::Call& call,
            std::unique_ptr<detail::Storage> storage = nullptr);

  template <class T>
  void adopt(Future<T> future) {
    pending_ = std::move(detail::Access::pending(future));
  }

  /// If the last call succeeds, spreads `staged` over `views` before anyone sees that it has.
  void unpack_when_done(const void* staged, std::vector<View> views);

  /// Advances calls a little, and says whether this one has finished.
  bool poll();

  /// False if time ran out. Call it without the GIL; it throws `Interrupted` on Ctrl-C.
  bool wait(Timeout timeout);

  /// The same for the first of several. Returns its index, or else their number.
  static std::size_t wait_any(std::span<PostedCall* const> calls, Timeout timeout);

  [[nodiscard]] bool is_known_ready() const noexcept {
    return ready_.load(std::memory_order_acquire);
  }

  /// Whether a wait for it has ended without it, and nobody has seen it finish since.
  [[nodiscard]] bool was_given_up() const noexcept { return given_up_ && !is_known_ready(); }

  /// Of a call that has finished: what it received, or its error.
  [[nodiscard]] Received result() const { return pending_.peek(); }  // NOLINT(*-nodiscard)

  bool cancel() { return pending_.cancel(); }

  /// Has a callback thread run `callback` once the call has finished.
  void when_done(Callback callback);

  /// If the call goes on, `buffers()` gives a `shared_ptr` that is kept until it ends, and is then
  /// destroyed on a callback thread.
  template <class Buffers>
  void let_go(Buffers buffers) noexcept {
    if (!is_known_ready() && goes_on()) keep_until_done(buffers());
  }

 private:
  bool goes_on() noexcept;
  void keep_until_done(std::shared_ptr<void> buffers) noexcept;

  std::vector<detail::Pending> earlier_;
  detail::Pending pending_;
  std::atomic<bool> ready_ = false;
  std::atomic<bool> given_up_ = false;
};

}  // namespace uvcoll::python
