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
#include <uvcoll/message.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll {

/// The result of a call, which completes exactly once.
///
/// An owning call finishes even if its future is dropped. The future of a borrowing call waits in
/// its destructor; where it must not wait (during unwinding, or in a continuation) it fails the
/// job instead. Either way, the library is then done with the borrowed memory.
template <class T>
class [[nodiscard]] UVCOLL_PUBLIC Future {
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
      if (!outcome.storage) return outcome.received.count;
    } else if constexpr (std::same_as<T, Received>) {
      if (!outcome.storage) return outcome.received;
    }
    if constexpr (!std::is_void_v<T>) {
      return static_cast<detail::Result<T>&>(*outcome.storage).take();
    }
  }

  /// Withdraws a receive that no message has matched, after which `get` throws `CancelledError`.
  /// For any other future it returns false and changes nothing. It never waits for a peer.
  bool cancel() { return pending_.cancel(); }

  /// A future for `f(value)`. An error skips `f`, and a future that `f` returns is flattened.
  /// `f` lives until that has finished too, so it may lend out what it captured, or be a coroutine.
  /// If the value is there, `f` runs at once, unless another thread is running a continuation.
  template <class F>
  UVCOLL_HIDDEN auto then(F f);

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

/// Settles `resolver` with whatever `produce` returns or throws.
template <class Produce>
void settle(Resolver& resolver, Produce produce) noexcept {
  using Produced = decltype(produce());
  try {
    if constexpr (std::is_void_v<Produced>) {
      produce();
      resolver.fulfil({});
    } else if constexpr (AnyFuture<Produced>) {
      Future<typename Produced::value_type> inner = produce();
      std::move(resolver).forward(std::move(Access::pending(inner)));
    } else {
      resolver.fulfil(outcome_of(produce()));
    }
  } catch (...) {
    resolver.fail(std::current_exception());
  }
}

/// The inputs of `when_all`, each replaced by its settled self as that arrives.
template <class T>
struct WhenAll {
  using Values = std::conditional_t<std::is_void_v<T>, void, std::vector<T>>;

  /// The result lives in the first job that an input belongs to.
  static Resolver resolver_for(std::vector<Future<T>>& futures) {
    const Pending* home = nullptr;
    for (Future<T>& future : futures) {
      const Pending& input = Access::pending(future);
      const bool has_job = input.has_job();  // Throws for any that is not valid.
      if (home == nullptr || (has_job && !home->has_job())) home = &input;
    }
    return home != nullptr ? Resolver(*home) : Resolver();
  }

  explicit WhenAll(std::vector<Future<T>>& futures)
      : resolver(resolver_for(futures)), inputs(futures.size()), missing(futures.size()) {}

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
    if (missing-- == 0) settle(resolver, [this] { return values(); });
  }

  Resolver resolver;
  std::vector<Future<T>> inputs;
  std::atomic<std::size_t> missing;
};

}  // namespace detail

template <class T>
template <class F>
auto Future<T>::then(F f) {
  using Returned = decltype(detail::call_with_value<T>(f, {}));
  detail::Resolver resolver(pending_);
  auto next =
      detail::Access::make<Future<typename detail::Flattened<Returned>::type>>(resolver.pending());
  F& kept = resolver.keep(std::move(f));
  auto continuation = detail::make_continuation([&kept, resolver = std::move(resolver)](
                                                    detail::Pending settled) mutable {
    detail::settle(resolver, [&] { return detail::call_with_value<T>(kept, std::move(settled)); });
  });
  pending_.then(std::move(continuation), detail::Access::pending(next));
  return next;
}

/// Waits for every input, and yields their values (nothing for `void`) or the first error.
template <class T>
Future<typename detail::WhenAll<T>::Values> when_all(std::vector<Future<T>> futures) {
  using detail::Access;
  // Not `make_shared`, whose "unique" symbol would keep a plugin from being unloaded.
  const std::shared_ptr state = std::make_unique<detail::WhenAll<T>>(futures);
  auto all = Access::make<Future<typename detail::WhenAll<T>::Values>>(state->resolver.pending());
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

/// Waits until one of `futures` is ready, and returns its index; of several, that of the first to
/// have become so. It spends none, and skips those that are spent. With none left it is a
/// `UsageError`.
template <class T, template <class> class FutureOrTask>
  requires detail::AnyFuture<FutureOrTask<T>>
std::size_t wait_any(std::vector<FutureOrTask<T>>& futures) {
  // A type that depends on `T` costs nothing until it is used.
  std::vector<const std::remove_reference_t<decltype(detail::Access::pending(futures[0]))>*> inputs;
  inputs.reserve(futures.size());
  for (Future<T>& future : futures) inputs.push_back(&detail::Access::pending(future));
  return detail::Pending::wait_any({inputs.data(), inputs.size()});
}

/// The same for a few futures of any types.
template <class First, class... Others>
std::size_t wait_any(Future<First>& first, Future<Others>&... others) {
  const auto inputs = {&std::as_const(detail::Access::pending(first)),
                       &std::as_const(detail::Access::pending(others))...};
  return detail::Pending::wait_any({inputs.begin(), inputs.size()});
}

}  // namespace uvcoll

#pragma GCC visibility pop
