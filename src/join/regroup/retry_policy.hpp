#pragma once

#include <uvcoll/comm.hpp>

namespace uvcoll::detail {

/// Decides for `retry_on_loss` whether a failure is worth another try.
class RetryPolicy {
 public:
  /// Call it once for each failure, with the group that has failed.
  bool allows_retry(const Comm& comm);

 private:
  int losses_ = 0;
  int tries_with_those_ = 0;
};

}  // namespace uvcoll::detail
