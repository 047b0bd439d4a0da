#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace uvcoll::detail {

/// Why a job has failed, or one receive that was cancelled or left at a close. A job's travels
/// between processes as it is.
struct Failure {
  enum class Type : std::uint8_t { peer, mismatch, deadlock, timeout, cancelled };

  /// Throws the public error of this type.
  [[noreturn]] void raise() const;

  Type type = Type::peer;
  int rank = 0;  // For `peer`, the rank to blame; otherwise the rank that found out.
  std::string message;
  bool host_is_silent = false;  // That of `rank`, which need not be waited for all over again.
};

using SharedFailure = std::shared_ptr<const Failure>;

/// Carries a failure from wherever in the engine it is found up to `Engine`, which fails the job.
class FailureFound : public std::exception {
 public:
  explicit FailureFound(Failure failure)
      : failure_(std::make_shared<const Failure>(std::move(failure))) {}

  [[nodiscard]] const char* what() const noexcept override { return failure_->message.c_str(); }
  [[nodiscard]] const Failure& failure() const noexcept { return *failure_; }

 private:
  SharedFailure failure_;
};

/// Blames `rank`, as in "rank 1 " and then "has left the job".
Failure fault_of(int rank, std::string_view deed);
/// "rank 1 left while rank 0 still needed it for ...".
Failure peer_has_left(int peer, int rank, const std::string& call);

}  // namespace uvcoll::detail
