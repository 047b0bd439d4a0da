#include "loop/group_handle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/text.hpp"
#include "engine/validation.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::size_t max_calls_in_flight = std::size_t{1} << 20U;

}  // namespace

Comm GroupHandle::whole_job(std::shared_ptr<Runtime> runtime) {
  std::vector<int> job_ranks(static_cast<std::size_t>(runtime->state.world));
  std::iota(job_ranks.begin(), job_ranks.end(), 0);
  auto handle = std::make_unique<GroupHandle>(std::move(runtime));
  handle->open(GroupMembers::whole_job, std::move(job_ranks));
  return Comm(std::move(handle));
}

GroupHandle::GroupHandle(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {
  runtime_->add_handle();
}

GroupHandle::~GroupHandle() { runtime_->remove_handle(std::move(group_)); }

void GroupHandle::open(GroupId id, std::vector<int> job_ranks) {
  RankState& state = runtime_->state;
  const Lock lock = runtime_->lock();
  state.log.debug("opened a group of " + list_ranks(job_ranks));
  group_ = state.engine.open_group(id, std::move(job_ranks));
  if (state.trace) group_->collectives().trace_on(state.trace->open_track(group_->members()));
}

GroupHandle::Posted GroupHandle::post(const Call& call, std::unique_ptr<Storage> storage) {
  Runtime& runtime = *runtime_;
  Group& group = *group_;
  validate(call, storage != nullptr, group.members().rank, group.members().world());

  const Lock lock = runtime.lock();
  if (call.kind != Kind::close) {
    if (group.members().closing) throw UsageError("this group has been closed");
    if (runtime.state.calls_in_flight >= max_calls_in_flight) {
      throw UsageError(fmt::format(
          "a rank may have {} calls in flight; wait for some of them first", max_calls_in_flight));
    }
  }
  FutureState& future = runtime.futures.take(runtime_);
  future.assign(call, std::move(storage));
  future.borrows = !future.owns() && call.kind != Kind::barrier && call.kind != Kind::close;
  const std::size_t bytes = std::max(future.call.in.count, call.out.count) * call.element.bytes;
  const std::uint64_t sequence = runtime.state.post(group, future);
  // Whoever runs a continuation drives on afterwards. And a wait inside one then fails every time,
  // not only when a peer happens to be late.
  if (!Completions::inside_continuation()) runtime.state.engine.advance();
  runtime.state.collect();
  runtime.driver.after_post(bytes);
  return {Pending(&future), sequence};
}

}  // namespace uvcoll::detail
