// The compiled half of `retry_on_loss`.

#include <utility>
#include <uvcoll/retry.hpp>

#include "join/regroup/retry_policy.hpp"
#include "loop/group_handle.hpp"

namespace uvcoll::detail {
namespace {

constexpr int most_retries_without_loss = 3;

/// False if that fails, after the work is done: nobody that is left can need this rank then.
bool regroup_in_place(Comm& comm, bool has_returned) try {
  comm = comm.regroup().get();
  return true;
} catch (const Error&) {
  if (!has_returned) throw;
  return false;
}

}  // namespace

bool RetryPolicy::allows_retry(const Comm& comm) {
  Runtime& runtime = *GroupHandle::of(comm).runtime();
  const Lock lock = runtime.lock();
  const RankState& state = runtime.state;
  const int losses = state.origin.world - state.world + state.origin.replacements;
  if (std::exchange(losses_, losses) != losses) tries_with_those_ = 0;
  // The error may have been another job's, or the function's own.
  return state.regroup && runtime.job_failure() && ++tries_with_those_ <= most_retries_without_loss;
}

void run_with_retries(Comm& comm, const std::function<void()>& attempt) {
  RetryPolicy policy;
  bool has_returned = false;
  do {
    try {
      attempt();
      has_returned = true;
      comm.close().get();
      return;
    } catch (const PeerError&) {
      if (!policy.allows_retry(comm)) throw;
    } catch (const TimeoutError&) {
      if (!policy.allows_retry(comm)) throw;
    }
  } while (regroup_in_place(comm, has_returned));
}

}  // namespace uvcoll::detail
