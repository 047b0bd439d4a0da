#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace uvcoll::python {

/// Keeps calls in one order on all ranks, under a DDP hook that posts from callbacks.
///
/// PowerSGD's does, while the backward pass goes on to post the next bucket, and like calls in
/// another order would add the wrong buckets. So once Python has taken a future during a backward
/// pass, the next call waits until its callbacks have run, and those of the futures that they take.
class HookOrder : public std::enable_shared_from_this<HookOrder> {
 public:
  using Hold = std::shared_ptr<void>;

  /// All groups share one, since a chain of callbacks may pass through several.
  static std::shared_ptr<HookOrder> of_process();

  /// For a future that is being taken. Null unless that is in a hook; for a message, in its
  /// callbacks.
  Hold hold_later_calls(bool is_message);

  /// Call it before a post.
  void await_turn();

  /// Marks the thread that runs the callbacks of a future that has a hold.
  class InCallback {
   public:
    explicit InCallback(const Hold& hold) noexcept;
    InCallback(const InCallback&) = delete;
    InCallback& operator=(const InCallback&) = delete;
    ~InCallback();

   private:
    const Hold* outer_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::atomic<int> holds_ = 0;
};

}  // namespace uvcoll::python
