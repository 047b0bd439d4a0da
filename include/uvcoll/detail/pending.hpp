#pragma once

// The untyped half of a future, which the compiled library implements.

#include <chrono>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/message.hpp>

#pragma GCC visibility push(hidden)

namespace uvcoll {
class UVCOLL_PUBLIC Comm;
}

namespace uvcoll::detail {

struct FutureState;
class Continuation;

struct Outcome {
  std::unique_ptr<Storage> storage;
  Received received{};  // The result of a borrowing receive, which must not allocate.
};

/// Hears of a result without taking it. It runs and is destroyed under the job's lock, so it must
/// not wait or call the library.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  virtual void on_ready(bool succeeded) noexcept = 0;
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
  /// Spends this end. `next`, which settles `dependent`, runs once the result is there: at once, if
  /// it already is. `dependent` inherits any borrow, even one that comes later.
  void then(std::unique_ptr<Continuation> next, const Pending& dependent);
  [[nodiscard]] bool has_job() const;
  [[nodiscard]] bool cancel() const;
  /// Waits until one of `inputs` is ready, and returns its index.
  static std::size_t wait_any(std::span<const Pending* const> inputs);
  /// The same, but after `limit` it returns the number of inputs.
  static std::size_t wait_any(std::span<const Pending* const> inputs,
                              std::optional<std::chrono::duration<double>> limit);

  // For bindings, whose futures are never spent, and are shared among threads.

  /// Of a call that is ready: what it received, or its error.
  [[nodiscard]] Received peek() const;
  /// Tells `observer` as the result comes, before anyone can see it; or now, if it is
  /// there.
  void observe(std::unique_ptr<Observer> observer) const;
  /// Has the library's thread take over at once, since no thread will wait here.
  void hand_over() const;

 private:
  friend class Resolver;

  /// A continuation that runs `later` needs no stack, however long its chain.
  enum class When : bool { at_once, later };

  [[nodiscard]] FutureState& state() const;
  /// Makes this an input of `dependent`. `attach` follows.
  void feed(FutureState& dependent);
  void move_to(const FutureState& neighbour);
  void attach(std::unique_ptr<Continuation> next, std::uintptr_t poster, When when);
  void drop() noexcept;

  FutureState* state_ = nullptr;
};

/// The writing end of a result that is no call's. It must be given exactly one.
class UVCOLL_EXPORT Resolver {
 public:
  /// For a result of no job.
  Resolver();
  /// For a result that lives where `source` does.
  explicit Resolver(const Pending& source);
  /// For a task. `comm` is among its arguments, or null.
  explicit Resolver(const Comm* comm);
  Resolver(Resolver&& other) noexcept
      : state_(std::exchange(other.state_, nullptr)), kept_(std::move(other.kept_)) {}
  Resolver& operator=(Resolver&&) = delete;
  ~Resolver();

  /// The reading end; call it once.
  [[nodiscard]] Pending pending() const noexcept { return Pending(state_); }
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
  void fulfil(Outcome outcome) noexcept { resolve(std::move(outcome), nullptr); }
  void fail(std::exception_ptr error) noexcept { resolve({}, std::move(error)); }
  /// Passes on whatever `source` yields.
  void forward(Pending source) &&;

  // For a task.

  /// Runs its first stretch as a continuation too, so that the same rules hold throughout.
  void start(std::coroutine_handle<> task) const noexcept;
  void await(Pending source, std::unique_ptr<Continuation> resume) const;
  /// Its body has ended, so what it owns may now drop its own future.
  void end_borrow() const noexcept;

 private:
  void resolve(Outcome outcome, std::exception_ptr error) noexcept;

  FutureState* state_ = nullptr;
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

#pragma GCC visibility pop
