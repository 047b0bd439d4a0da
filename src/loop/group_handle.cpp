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

std::unique_ptr<GroupHandle> GroupHandle::for_split(std::shared_ptr<Runtime> runtime) {
  runtime->add_handle();
  return std::make_unique<GroupHandle>(std::move(runtime));
}

std::shared_ptr<Runtime> GroupHandle::runtime_of(const Comm* comm) {
  return comm != nullptr && comm->handle_ ? comm->handle_->runtime_ : nullptr;
}

GroupHandle::~GroupHandle() {
  runtime_->remove_handle(group_);
  swap_spare_list(nullptr);
}

BoardAddress GroupHandle::reserve_board() {
  const Lock lock = runtime_->lock();
  return runtime_->state.engine.reserve_board();
}

void GroupHandle::open(GroupId id, std::vector<int> job_ranks,
                       std::span<const BoardAddress> boards) {
  runtime_->log(LogLevel::debug, "opened a group of " + list_ranks(job_ranks));
  RankState& state = runtime_->state;
  Lock lock = runtime_->lock();
  group_ = state.engine.open_group(id, std::move(job_ranks), boards);
  state.collect();
  --state.groups_to_come;
  if (state.trace) group_->collectives().trace_on(state.trace->open_track(group_->members()));
  state.log_warnings(lock);
}

/// Ranks cannot tell two like calls apart, so this is the only sign of a race between them.
[[gnu::cold]] bool GroupHandle::change_poster() {
  const Poster earlier = std::exchange(poster_, ContinuationScope::poster());
  return group_->collectives().has_unfinished() && earlier != ContinuationScope::starter() &&
         !std::exchange(warned_of_posters_, true);
}

[[gnu::cold]] void GroupHandle::warn_of_posters() const {
  runtime_->log(
      LogLevel::warn,
      fmt::format("two threads, continuations or tasks have unfinished collectives{}. "
                  "Another rank may post them in the other order, and if they are alike, "
                  "combine the wrong data; give each poster its own group, with split",
                  group_->members().id == GroupMembers::whole_job ? " in one group"
                                                                  : group_->members().where()));
}

GroupHandle::Posted GroupHandle::post(const Call& call, std::unique_ptr<Storage> storage) {
  Runtime& runtime = *runtime_;
  Group& group = *group_;
  validate(call, group.members().rank, group.members().world());

  Lock lock = runtime.lock();
  if (call.kind == Kind::recv_any) runtime.driver.look_for_links(lock);
  if (call.kind != Kind::close) {
    if (group.members().closing) throw UsageError("this group has been closed");
    if (runtime.state.calls_in_flight >= max_calls_in_flight) {
      throw UsageError(fmt::format(
          "a rank may have {} calls in flight; wait for some of them first", max_calls_in_flight));
    }
  }
  const bool posters_race = !is_message(call.kind) && poster_ != ContinuationScope::poster() &&
                            call.kind != Kind::close && change_poster();
  FutureState& future = runtime.new_future();
  future.assign(call, std::move(storage));
  if (is_receive(call.kind)) future.receives_in = &group;
  future.lends = future.borrows =
      !future.owns() && call.kind != Kind::barrier && call.kind != Kind::close;
  const std::size_t bytes = std::max(future.call.in.count, call.out.count) * call.element.bytes;
  const std::uint64_t sequence = runtime.state.post(group, future);
  // Whoever runs a continuation drives on afterwards. And a wait inside one then fails every time,
  // not only when a peer happens to be late.
  // The send that often follows a receive goes first.
  const bool can_wait = call.kind == Kind::recv_any || (call.kind == Kind::recv && !future.owns());
  if (!can_wait && !ContinuationScope::active()) runtime.state.engine.advance(Sweep::lively);
  runtime.state.collect();
  runtime.driver.after_post(bytes);
  lock.unlock();
  if (posters_race) warn_of_posters();
  return {Pending(&future), sequence};
}

}  // namespace uvcoll::detail
