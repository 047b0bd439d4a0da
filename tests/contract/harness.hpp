#pragma once

// Runs a function on real ranks. They note what they saw, and the parent asserts on their notes.

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <mutex>
#include <source_location>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

namespace contract {

using namespace uvcoll;

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;
inline constexpr std::array all_algorithms{Algorithm::automatic, Algorithm::ring, Algorithm::direct,
                                           Algorithm::halving_doubling, Algorithm::tree};

inline std::size_t rank_of(const Comm& comm) { return static_cast<std::size_t>(comm.rank()); }
inline std::size_t world_of(const Comm& comm) { return static_cast<std::size_t>(comm.world()); }

template <class T>
std::span<T> chunk_of(std::vector<T>& whole, const Comm& comm) {
  const Bounds own = chunk_bounds(whole.size(), comm.world())[rank_of(comm)];
  return std::span(whole).subspan(own.begin, own.size());
}

template <class T>
std::vector<std::remove_const_t<T>> copy_of(std::span<T> values) {
  return {values.begin(), values.end()};
}

// Values as text, which differs if any bit does.

std::string digest(std::span<const std::byte> bytes);
std::string show(const Array& array);
inline std::string show(const std::string& text) { return text; }

template <std::integral T>
std::string show(T value) {
  return std::to_string(+value);
}

template <class T>
std::string show(const std::vector<T>& values) {
  constexpr std::size_t most_shown = 8;
  std::string text = std::to_string(values.size()) + " values:";
  if constexpr (std::is_arithmetic_v<T>) {
    for (std::size_t i = 0; i != values.size() && i != most_shown; ++i) {
      text += ' ' + std::to_string(+values[i]);
    }
  }
  return text + digest(std::as_bytes(std::span(values)));
}

/// "MismatchError: ranks posted...", for an exception.
std::string describe(const std::exception_ptr& error);

template <class Action>
std::string error_of(Action action) {
  try {
    (void)action();
  } catch (...) {
    return describe(std::current_exception());
  }
  return "no error";
}

/// Counters that all ranks share, so that tests can order events without clocks or the library.
using Signals = std::array<std::atomic<int>, 16>;

/// What one rank notes for the parent. Any of its threads may use it.
class Probe {
 public:
  using Where = std::source_location;
  /// Where, what was seen, and what was expected.
  using Note = std::tuple<std::string, std::string, std::string>;

  explicit Probe(Signals& signals) : signals_(signals) {}

  /// Describes the notes that follow.
  void context(std::string text);

  template <class T>
  void equal(const T& seen, const std::type_identity_t<T>& expected,
             Where where = Where::current()) {
    note(where, show(seen), show(expected));
  }
  void holds(bool condition, Where where = Where::current());
  void mentions(const std::string& text, const std::string& part, Where where = Where::current());
  /// Expects what rank 0 saw at the same point.
  void same_on_all_ranks(std::string seen, Where where = Where::current());

  /// Expects a `UsageError` that mentions `reason`.
  template <class Action>
  void refuses(Action action, const char* reason, Where where = Where::current()) {
    note_refusal(error_of(action), reason, where);
  }

  void signal(std::size_t event) { ++signals_.at(event); }
  [[nodiscard]] int signals(std::size_t event) const { return signals_.at(event); }
  void await(std::size_t event, int times = 1) const;

  std::vector<Note> take_notes() { return std::move(notes_); }

 private:
  void note(Where where, std::string seen, std::string expected);
  void note_refusal(const std::string& error, const char* reason, Where where);

  Signals& signals_;
  std::mutex mutex_;
  std::string context_;
  std::vector<Note> notes_;
};

using RankBody = std::function<void(Comm&, Probe&)>;

/// Runs `body` on `world` ranks, and checks every note.
void check_once(int world, Options options, const RankBody& body);
/// The same, once on every transport.
void check(int world, Options options, const RankBody& body);
void check(int world, const RankBody& body);
/// The same again for each way of making progress.
void check_with_and_without_thread(int world, const RankBody& body);

/// What `spawn` threw.
struct JobFailure {
  int rank;
  std::string what;
  std::string cause;
  int signals;  // Of event 0.
};

/// Runs a job that must fail, once on every transport.
std::vector<JobFailure> failures_of(int world, Options options, const RankBody& body);

}  // namespace contract
