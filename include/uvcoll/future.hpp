#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>
#include <uvcoll/detail/pending.hpp>
#include <uvcoll/detail/results.hpp>
#include <vector>

namespace uvcoll {

/// The result of a call, which completes exactly once.
///
/// An owning call finishes even if its future is dropped. The future of a borrowing call waits in
/// its destructor; where it must not wait (during unwinding, or in a continuation) it fails the
/// job instead. Either way, the library is then done with the borrowed memory.
template <class T>
class [[nodiscard]] Future {
 public:
  using value_type = T;

  /// False when default-constructed, moved from, or spent by `get` or `then`.
  [[nodiscard]] bool valid() const noexcept { return pending_.valid(); }

  /// Whether `get` would return without waiting.
  [[nodiscard]] bool ready() const { return pending_.poll(); }

  void wait() const { pending_.wait(); }

  /// Whether the result came in time.
  template <class Rep, class Period>
  bool wait_for(std::chrono::duration<Rep, Period> limit) const {  // NOLINT(*-use-nodiscard)
    return pending_.wait_for(limit);
  }

  /// Waits, and returns the value or throws the error.
  T get() {
    [[maybe_unused]] const detail::Outcome outcome = pending_.take();
    if constexpr (std::same_as<T, std::size_t>) {
      if (!outcome.storage) return outcome.count;
    }
    if constexpr (!std::is_void_v<T>) {
      return static_cast<detail::Result<T>&>(*outcome.storage).take();
    }
  }

  /// A future for `f(value)`. An error skips `f`, and a future that `f` returns is flattened.
  /// `f` lives until that has finished too, so it may lend out what it captured, or be a coroutine.
  template <class F>
  auto then(F f);

 private:
  friend detail::Access;

  detail::Pending pending_;
};

namespace detail {

template <class T>
concept AnyFuture = std::derived_from<T, Future<typename T::value_type>>;

/// What `T` yields if it is a future, and otherwise `T`.
template <class T>
struct Flattened : std::type_identity<T> {};
template <AnyFuture T>
struct Flattened<T> : std::type_identity<typename T::value_type> {};

template <class T>
Outcome outcome_of(T value) {
  return {std::make_unique<ValueResult<T>>(std::move(value))};
}

template <class T, class F>
auto call_with_value(F& f, Pending settled) {
  auto future = Access::make<Future<T>>(std::move(settled));
  if constexpr (std::is_void_v<T>) {
    future.get();
    return f();
  } else {
    return f(future.get());
  }
}

/// Settles `promise` with whatever `produce` returns or throws.
template <class Produce>
void settle(Promise& promise, Produce produce) noexcept {
  using Produced = decltype(produce());
  try {
    if constexpr (std::is_void_v<Produced>) {
      produce();
      promise.fulfil({});
    } else if constexpr (AnyFuture<Produced>) {
      Future<typename Produced::value_type> inner = produce();
      std::move(promise).forward(std::move(Access::pending(inner)));
    } else {
      promise.fulfil(outcome_of(produce()));
    }
  } catch (...) {
    promise.fail(std::current_exception());
  }
}

/// The inputs of `when_all`, each replaced by its settled self as that arrives.
template <class T>
struct WhenAll {
  using Values = std::conditional_t<std::is_void_v<T>, void, std::vector<T>>;

  Values values() {
    if constexpr (std::is_void_v<T>) {
      for (auto& input : inputs) input.get();
    } else {
      Values all;
      all.reserve(inputs.size());
      for (auto& input : inputs) all.push_back(input.get());
      return all;
    }
  }

  /// Call it once for each input, and once more.
  void count_down() {
    if (missing-- == 0) settle(promise, [this] { return values(); });
  }

  Promise promise{false};
  std::vector<Future<T>> inputs;
  std::atomic<std::size_t> missing;
};

}  // namespace detail

template <class T>
template <class F>
auto Future<T>::then(F f) {
  using Returned = decltype(detail::call_with_value<T>(f, {}));
  detail::Promise promise(pending_);
  auto next =
      detail::Access::make<Future<typename detail::Flattened<Returned>::type>>(promise.pending());
  F& kept = promise.keep(std::move(f));
  auto continuation = detail::make_continuation([&kept, promise = std::move(promise)](
                                                    detail::Pending settled) mutable {
    detail::settle(promise, [&] { return detail::call_with_value<T>(kept, std::move(settled)); });
  });
  pending_.then(std::move(continuation), detail::Access::pending(next));
  return next;
}

/// Waits for every input, and yields their values (nothing for `void`) or the first error.
template <class T>
Future<typename detail::WhenAll<T>::Values> when_all(std::vector<Future<T>> futures) {
  using detail::Access;
  const auto state = std::make_shared<detail::WhenAll<T>>();
  auto all = Access::make<Future<typename detail::WhenAll<T>::Values>>(state->promise.pending());
  for (auto& future : futures) state->promise.depend_on(Access::pending(future));
  state->inputs.resize(futures.size());
  state->missing = futures.size();
  for (std::size_t i = 0; i != futures.size(); ++i) {
    auto continuation = detail::make_continuation([state, i](auto settled) {
      Access::pending(state->inputs[i]) = std::move(settled);
      state->count_down();
    });
    Access::pending(futures[i]).then(std::move(continuation), Access::pending(all));
  }
  state->count_down();
  return all;
}

}  // namespace uvcoll
