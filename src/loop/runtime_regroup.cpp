// A job's own part in `regroup`. The rest is a new join, in join/regroup/.

#include <utility>

#include "loop/runtime.hpp"

namespace uvcoll::detail {

Runtime::Legacy Runtime::take_legacy(std::vector<int> excluded) {
  const Lock lock = this->lock();
  const SharedFailure failure = state.engine.failure();
  if (!options_.survive) {
    throw UsageError(
        "regroup: this job was started without Options::survive; set that on every rank, or "
        "UVCOLL_SURVIVE=1, or use `uvcoll run --survive`");
  }
  if (!failure && (excluded.empty() || state.over())) {
    throw UsageError(state.over() ? "regroup: this job has been closed"
                                  : "regroup: this job has not failed; call it once for each "
                                    "failure, or abort the job first");
  }
  if (!state.regroup) {
    throw UsageError(
        "regroup: this rank has already called it for this job; call it once for each failure, and "
        "go on with the group that it yields");
  }
  failure_seen = true;
  RegroupHints hints{.excluded = std::move(excluded)};
  if (failure && failure->host_is_silent) hints.on_silent_host = failure->rank;
  return {std::exchange(state.regroup, nullptr),
          std::move(hints),
          std::move(state.claim),
          options_,
          diagnostics_,
          state.network.processors()};
}

/// The other ranks then stop waiting for this one.
void Runtime::forgo_regroup() {
  state.may_regroup = false;
  if (state.over()) state.release_claim();
}

void Runtime::check_attendance(Group& group) {
  const Lock lock = this->lock();
  post_unwatched(group, Kind::barrier);
  state.engine.advance();
  state.collect();
  driver.after_use();
}

}  // namespace uvcoll::detail
