#pragma once

#include <coroutine>
#include <exception>
#include <iterator>
#include <utility>
#include <uvcoll/future.hpp>
#include <vector>

namespace uvcoll {

namespace detail {
template <class T>
class TaskPromise;
}

/// A coroutine that may `co_await` futures, and the future of what it returns.
///
/// It starts at once, and after each `co_await` goes on as a continuation. It may refer to its
/// caller's variables, so it counts as borrowing: its destructor waits for it.
template <class T = void>
class [[nodiscard]] Task : public Future<T> {
 public:
  using promise_type = detail::TaskPromise<T>;
};

namespace detail {

template <class T>
class FutureAwaiter {
 public:
  explicit FutureAwaiter(Future<T>& future) : future_(std::move(future)) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class U>
  void await_suspend(std::coroutine_handle<TaskPromise<U>> coroutine) {
    coroutine.promise().depend_on(Access::pending(future_));
    // The coroutine may resume on another thread before this returns, so empty the member first.
    Pending awaited = std::move(Access::pending(future_));
    awaited.then_later(make_continuation([this, coroutine](Pending settled) {
      Access::pending(future_) = std::move(settled);
      coroutine.resume();
    }));
  }

  T await_resume() { return future_.get(); }

 private:
  Future<T> future_;
};

class TaskPromiseBase {
 public:
  /// Runs the first stretch as a continuation too, so that the same rules hold throughout.
  struct Start : std::suspend_always {
    static void await_suspend(std::coroutine_handle<> coroutine) {
      ready_now().then(make_continuation([coroutine](Pending) { coroutine.resume(); }));
    }
  };

  /// Settles the task only once its locals and parameters are gone.
  struct Finish : std::suspend_always {
    template <class Self>
    static void await_suspend(std::coroutine_handle<Self> coroutine) noexcept {
      TaskPromiseBase& self = coroutine.promise();
      Promise promise = std::move(self.promise_);
      Outcome outcome = std::move(self.outcome_);
      std::exception_ptr error = std::move(self.error_);
      coroutine.destroy();
      error ? promise.fail(std::move(error)) : promise.fulfil(std::move(outcome));
    }
  };

  static Start initial_suspend() noexcept { return {}; }
  static Finish final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { error_ = std::current_exception(); }
  void depend_on(const Pending& awaited) { promise_.depend_on(awaited); }

 protected:
  [[nodiscard]] Pending pending() const noexcept { return promise_.pending(); }
  void keep(Outcome outcome) noexcept { outcome_ = std::move(outcome); }

 private:
  Promise promise_{true};
  Outcome outcome_;
  std::exception_ptr error_;
};

template <class T>
class TaskPromise : public TaskPromiseBase {
 public:
  Task<T> get_return_object() { return {Access::make<Future<T>>(pending())}; }
  void return_value(T value) { keep(outcome_of(std::move(value))); }
};

template <>
class TaskPromise<void> : public TaskPromiseBase {
 public:
  Task<void> get_return_object() { return {Access::make<Future<void>>(pending())}; }
  void return_void() noexcept {}
};

}  // namespace detail

template <class T>
auto when_all(std::vector<Task<T>> tasks) {
  return when_all(
      std::vector<Future<T>>(std::move_iterator(tasks.begin()), std::move_iterator(tasks.end())));
}

/// Inside a `Task`, awaits a future and spends it.
template <class T>
auto operator co_await(Future<T>& future) {
  return detail::FutureAwaiter<T>(future);
}

template <class T>
auto operator co_await(Future<T>&& future) {
  return detail::FutureAwaiter<T>(future);
}

}  // namespace uvcoll
