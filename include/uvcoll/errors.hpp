#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>
#include <uvcoll/detail/export.hpp>

namespace uvcoll {

/// The base of every error that uvcoll throws. All but `UsageError` and `CancelledError` fail the
/// whole job.
class UVCOLL_PUBLIC Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bad argument, thrown by the call itself before anything is sent. The group stays usable.
class UVCOLL_PUBLIC UsageError : public Error {
 public:
  using Error::Error;
};

/// From the future of a receive that `cancel` has withdrawn. The job goes on.
class UVCOLL_PUBLIC CancelledError : public Error {
 public:
  using Error::Error;
};

/// Ranks posted different calls.
class UVCOLL_PUBLIC MismatchError : public Error {
 public:
  using Error::Error;
};

/// Writes under `Mode::send_first` provably block each other.
class UVCOLL_PUBLIC DeadlockError : public Error {
 public:
  using Error::Error;
};

/// A call went without progress for `op_timeout`, or a `spawn` outlasted `run_timeout`.
class UVCOLL_PUBLIC TimeoutError : public Error {
 public:
  using Error::Error;
};

/// Another rank died, left or failed while this call needed it.
class UVCOLL_PUBLIC PeerError : public Error {
 public:
  PeerError(int rank, const std::string& what) : Error(what), rank_(rank) {}

  /// That rank, numbered as in the whole job.
  [[nodiscard]] int rank() const noexcept { return rank_; }

 private:
  int rank_;
};

/// Thrown by `spawn` when a rank fails.
class UVCOLL_PUBLIC RankError : public Error {
 public:
  RankError(int rank, const std::string& what, std::exception_ptr cause = nullptr)
      : Error(what), rank_(rank), cause_(std::move(cause)) {}

  /// The rank that failed first.
  [[nodiscard]] int rank() const noexcept { return rank_; }

  /// The error that the other ranks' calls failed with, such as a `DeadlockError`.
  [[nodiscard]] std::exception_ptr cause() const noexcept { return cause_; }

 private:
  int rank_;
  std::exception_ptr cause_;
};

}  // namespace uvcoll
