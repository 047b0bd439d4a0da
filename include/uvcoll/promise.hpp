#pragma once

#include <atomic>
#include <concepts>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>
#include <uvcoll/errors.hpp>
#include <uvcoll/future.hpp>

#pragma GCC visibility push(hidden)

namespace uvcoll {

/// The writing end of a future, which brings an event of the application's own into `then`,
/// `when_all` and `co_await`. It belongs to no job.
///
/// Any thread may set the result, once. If none has when the promise goes, the future fails.
template <class T = void>
class UVCOLL_PUBLIC Promise {
 public:
  /// Call it once.
  Future<T> get_future() {
    if (!state().future.valid()) throw UsageError("this Promise has already given its future");
    return std::move(state().future);
  }

  void set_value()
    requires std::is_void_v<T>
  {
    claim().fulfil({});
  }

  template <class U = T>
    requires std::convertible_to<U, T>
  void set_value(U&& value) {
    detail::Outcome outcome = detail::outcome_of<T>(std::forward<U>(value));
    claim().fulfil(std::move(outcome));
  }

  void set_exception(std::exception_ptr error) {
    if (!error) throw UsageError("Promise::set_exception needs an exception");
    claim().fail(std::move(error));
  }

 private:
  struct State {
    detail::Resolver resolver;
    Future<T> future = detail::Access::make<Future<T>>(resolver.pending());
    std::atomic_flag has_result;
  };

  State& state() {
    if (!state_) throw UsageError("this Promise has been moved from");
    return *state_;
  }

  detail::Resolver& claim() {
    if (state().has_result.test_and_set()) throw UsageError("this Promise already has a result");
    return state_->resolver;
  }

  std::unique_ptr<State> state_ = std::make_unique<State>();
};

}  // namespace uvcoll

#pragma GCC visibility pop
