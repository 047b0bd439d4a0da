#pragma once

// The untyped half of a future, which the compiled library implements.

#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <utility>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/detail/export.hpp>

namespace uvcoll::detail {

struct FutureState;
class Continuation;

struct Outcome {
  std::unique_ptr<Storage> storage;
  std::size_t count = 0;  // The result of `recv_into`, which must not allocate.
};

/// The reading end of one result.
class UVCOLL_EXPORT Pending {
 public:
  Pending() = default;
  explicit Pending(FutureState* state) noexcept : state_(state) {}
  Pending(Pending&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  Pending& operator=(Pending&& other) noexcept {
    const Pending replaced(std::exchange(state_, std::exchange(other.state_, nullptr)));
    return *this;
  }
  ~Pending() {
    if (state_ != nullptr) drop();
  }

  [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }
  /// Advances the calls a little, and says whether this one has finished.
  [[nodiscard]] bool poll() const;
  void wait() const;
  [[nodiscard]] bool wait_for(std::chrono::duration<double> limit) const;
  /// Waits, spends this end, and returns the result or throws the error.
  Outcome take();
  /// Spends this end. `next` runs once the result is there: at once, if it already is.
  void then(std::unique_ptr<Continuation> next);
  /// The same, where `next` settles `dependent`. That inherits any borrow, even one that comes
  /// later.
  void then(std::unique_ptr<Continuation> next, const Pending& dependent);
  /// As the first, but never at once, so that a chain of any length needs no stack.
  void then_later(std::unique_ptr<Continuation> next);

 private:
  friend class Promise;

  [[nodiscard]] FutureState& state() const;
  void drop() noexcept;

  FutureState* state_ = nullptr;
};

/// The writing end of a result that is derived from others. It must be fulfilled exactly once.
class UVCOLL_EXPORT Promise {
 public:
  /// A result that will wait for `source`.
  explicit Promise(const Pending& source);
  /// A result with no source yet.
  explicit Promise(bool borrows);
  Promise(Promise&& other) noexcept
      : state_(std::exchange(other.state_, nullptr)), kept_(std::move(other.kept_)) {}
  Promise& operator=(Promise&&) = delete;
  ~Promise();

  /// The reading end; call it once.
  [[nodiscard]] Pending pending() const noexcept { return Pending(state_); }
  /// Notes that this result will wait for `source`, which must be valid.
  void depend_on(const Pending& source);
  /// Keeps `value` at one address until just before the result is there.
  template <class T>
  T& keep(T value) {
    struct Kept final : Storage {
      explicit Kept(T&& given) : held(std::move(given)) {}
      T held;
    };
    kept_ = std::make_unique<Kept>(std::move(value));
    return static_cast<Kept&>(*kept_).held;
  }
  void fulfil(Outcome outcome) noexcept;
  void fail(std::exception_ptr error) noexcept;
  /// Passes on whatever `source` yields.
  void forward(Pending source) &&;

 private:
  FutureState* state_;
  std::unique_ptr<Storage> kept_;
};

class Continuation {
 public:
  Continuation() = default;
  Continuation(const Continuation&) = delete;
  Continuation& operator=(const Continuation&) = delete;
  virtual ~Continuation() = default;

  virtual void run(Pending settled) noexcept = 0;
};

template <class F>
std::unique_ptr<Continuation> make_continuation(F function) {
  struct Holder final : Continuation {
    explicit Holder(F&& given) : held(std::move(given)) {}
    void run(Pending settled) noexcept override { held(std::move(settled)); }
    F held;
  };
  return std::make_unique<Holder>(std::move(function));
}

/// A result that is already there, and carries no value.
[[nodiscard]] UVCOLL_EXPORT Pending ready_now();

/// Lets the library's templates reach inside a future.
struct Access {
  template <class Future>
  static Pending& pending(Future& future) noexcept {
    return future.pending_;
  }

  template <class Future>
  static Future make(Pending pending) noexcept {
    Future future;
    future.pending_ = std::move(pending);
    return future;
  }
};

}  // namespace uvcoll::detail
