#pragma once

#include <coroutine>
#include <exception>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>
#include <uvcoll/future.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll {

namespace detail {
template <class T>
class UVCOLL_PUBLIC TaskPromise;
}

/// A coroutine that may `co_await` futures, and the future of what it returns.
///
/// It starts at once, and after each `co_await` goes on as a continuation, in the job whose future
/// it awaited first. It may refer to its caller's variables, so it counts as borrowing: its
/// destructor waits for it.
template <class T = void>
class [[nodiscard]] UVCOLL_PUBLIC Task : public Future<T> {
 public:
  using promise_type = detail::TaskPromise<T>;
};

namespace detail {

// What lies in a user's coroutine frame is public, or GCC warns of that frame's visibility.

template <class T>
class UVCOLL_PUBLIC FutureAwaiter {
 public:
  explicit FutureAwaiter(Future<T>& future) : future_(std::move(future)) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  template <class U>
  void await_suspend(std::coroutine_handle<TaskPromise<U>> coroutine) {
    // The coroutine may resume on another thread before this returns, so empty the member first.
    Pending awaited = std::move(Access::pending(future_));
    coroutine.promise().resolver().await(std::move(awaited),
                                         make_continuation([this, coroutine](Pending settled) {
                                           Access::pending(future_) = std::move(settled);
                                           coroutine.resume();
                                         }));
  }

  T await_resume() { return future_.get(); }

 private:
  Future<T> future_;
};

inline const Comm* first_comm() { return nullptr; }

template <class First, class... Rest>
const Comm* first_comm(const First& first, const Rest&... rest) {
  if constexpr (std::is_same_v<First, Comm>) {
    return std::addressof(first);
  } else {
    return first_comm(rest...);
  }
}

class TaskPromiseBase {
 public:
  struct UVCOLL_PUBLIC Start : std::suspend_always {
    template <class Self>
    static void await_suspend(std::coroutine_handle<Self> coroutine) noexcept {
      coroutine.promise().resolver().start(coroutine);
    }
  };

  /// Settles the task only once its locals and parameters are gone.
  struct UVCOLL_PUBLIC Finish : std::suspend_always {
    template <class Self>
    static void await_suspend(std::coroutine_handle<Self> coroutine) noexcept {
      TaskPromiseBase& self = coroutine.promise();
      Resolver resolver = std::move(self.resolver_);
      Outcome outcome = std::move(self.outcome_);
      std::exception_ptr error = std::move(self.error_);
      coroutine.destroy();
      error ? resolver.fail(std::move(error)) : resolver.fulfil(std::move(outcome));
    }
  };

  /// The compiler passes the coroutine's arguments.
  template <class... Arguments>
  explicit TaskPromiseBase(const Arguments&... arguments) : resolver_(first_comm(arguments...)) {}

  static Start initial_suspend() noexcept { return {}; }
  static Finish final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept {
    error_ = std::current_exception();
    resolver_.end_borrow();
  }
  [[nodiscard]] const Resolver& resolver() const noexcept { return resolver_; }

 protected:
  void keep(Outcome outcome) noexcept {
    outcome_ = std::move(outcome);
    resolver_.end_borrow();
  }

 private:
  Resolver resolver_;
  Outcome outcome_;
  std::exception_ptr error_;
};

template <class T>
class UVCOLL_PUBLIC TaskPromise : public TaskPromiseBase {
 public:
  using TaskPromiseBase::TaskPromiseBase;

  Task<T> get_return_object() { return {Access::make<Future<T>>(resolver().pending())}; }
  void return_value(T value) { keep(outcome_of(std::move(value))); }
};

template <>
class UVCOLL_PUBLIC TaskPromise<void> : public TaskPromiseBase {
 public:
  using TaskPromiseBase::TaskPromiseBase;

  Task<void> get_return_object() { return {Access::make<Future<void>>(resolver().pending())}; }
  void return_void() noexcept { keep({}); }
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

#pragma GCC visibility pop
