#include "engine/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace uvcoll::detail {

Engine::Engine(Network& network, int rank, int world, const Options& options, Warn warn)
    : context_{network, rank, {options.mode, options.algorithm, options.transport}},
      world_(world),
      watchdog_(network, rank, world, options,
                {[this](int peer, const Query& query) {
                   // A rank that is not reading needs no second question.
                   if (!context_.network.backed_up(peer)) send_notice(peer, query);
                 },
                 std::move(warn)}) {}

std::shared_ptr<Group> Engine::open_group(GroupId id, std::vector<int> members) {
  const auto rank = static_cast<int>(std::ranges::find(members, context_.rank) - members.begin());
  auto group = std::make_shared<Group>(context_, GroupMembers{id, std::move(members), rank});
  if (!failure_) groups_.emplace(id, group);
  return group;
}

std::vector<std::shared_ptr<Group>> Engine::open_groups() const {
  std::vector<std::shared_ptr<Group>> open;
  open.reserve(groups_.size());
  for (const auto& [id, group] : groups_) open.push_back(group);
  return open;
}

std::uint64_t Engine::post(Group& group, Request& request) {
  const Kind kind = request.call.kind;
  if (kind == Kind::close) group.members().closing = true;
  if (group.collectives().closed()) {
    context_.finish(request);
  } else if (failure_) {
    context_.finish(request, failure_);
  } else if (is_message(kind)) {
    PeerMessages& messages = group.messages(request.call.peer);
    mark_busy(messages);
    guarded([&] { messages.post(request); });
  } else {
    mark_busy(group.collectives());
    return group.collectives().post(request);
  }
  return 0;
}

void Engine::mark_busy(Activity& activity) {
  latest_ = &activity;
  if (activity.listed) return;
  busy_.push_back(&activity);
  activity.listed = true;
  activity.stall.progress.reset();
}

bool Engine::advance() {
  bool moved = false;
  guarded([&] {
    for (std::size_t i = 0; i < busy_.size();) {
      Activity& activity = *busy_[i];
      const Activity::Step step = activity.advance();
      moved = moved || step.moved || !step.busy;
      if (step.busy) {
        ++i;
        continue;
      }
      activity.listed = false;
      busy_[i] = busy_.back();
      busy_.pop_back();
      if (activity.members().closing) remove_closed_group(activity.members());
    }
  });
  return moved || !finished().empty();
}

void Engine::remove_closed_group(const GroupMembers& members) {
  const auto group = groups_.find(members.id);
  if (!group->second->collectives().closed()) return;
  // What is left are messages that no receive will ever be posted for.
  std::erase_if(busy_, [&](const Activity* other) { return &other->members() == &members; });
  if (latest_ != nullptr && &latest_->members() == &members) latest_ = nullptr;
  context_.network.release(members.id);
  groups_.erase(group);
}

void Engine::add_waits(std::vector<LinkWait>& waits) const {
  for (const Activity* activity : busy_) activity->add_waits(waits);
}

void Engine::tick(Duration elapsed) {
  advance();
  guarded([&] {
    watchdog_.tick(busy_, elapsed);
    handle_own_notices();
  });
}

void Engine::receive(int from, Bytes notice) {
  guarded([&] {
    handle(from, decode_notice(notice, world_));
    handle_own_notices();
  });
}

void Engine::send_notice(int rank, Notice notice) {
  if (rank == context_.rank) {
    own_notices_.push_back(std::move(notice));
  } else {
    context_.network.send_notice(rank, encode_notice(notice));
  }
}

void Engine::handle_own_notices() {
  while (!own_notices_.empty()) {
    for (Notice& notice : std::exchange(own_notices_, {})) {
      handle(context_.rank, std::move(notice));
    }
  }
}

void Engine::handle(int from, Notice notice) {
  if (const auto* query = std::get_if<Query>(&notice)) {
    advance();  // An answer of "blocked" must be up to date.
    watchdog_.on_query(from, *query, busy_);
    if (failure_ && from != Network::supervisor) {
      send_notice(from, *failure_);
    } else {
      send_notice(from, status_for(from, *query));
    }
  } else if (auto* status = std::get_if<Status>(&notice)) {
    Reader::require(from != Network::supervisor);
    if (const auto group = groups_.find(status->query.group); group != groups_.end()) {
      group->second->on_status(from, *status);
    }
    watchdog_.on_status(from, std::move(*status), busy_);
  } else if (auto* failure = std::get_if<Failure>(&notice)) {
    // Passed on even so: the supervisor must have the cause before this rank exits because of it.
    from == Network::supervisor ? abandon(std::move(*failure)) : fail(std::move(*failure));
  } else if (const auto* departed = std::get_if<Departed>(&notice)) {
    note_departure(departed->rank);
  }
}

Status Engine::status_for(int asker, const Query& query) const {
  Status status{.query = query, .doing = {}, .waits_for = {}, .group = {}};
  std::vector<LinkWait> waits;
  int others = 0;
  for (const Activity* activity : busy_) {
    if (!activity->pending()) continue;
    activity->add_waits(waits);
    status.stalled = status.stalled || (activity->stall.length != Duration::zero() &&
                                        activity->stall.progress == activity->progress());
    if (status.doing.empty()) {
      status.doing = "in " + activity->describe();
    } else {
      ++others;
    }
  }
  if (others != 0) status.doing += fmt::format(", and {} more", others);
  if (failure_) {
    status.doing = "has failed";
  } else if (groups_.empty()) {
    status.doing = "has closed";
  } else if (status.doing.empty()) {
    status.doing = latest_ ? "in no call; its last was " + latest_->describe() : "in no call";
  }

  std::set<int> awaited;
  for (const LinkWait& wait : waits) awaited.insert(wait.link.peer);
  status.waits_for.assign(awaited.begin(), awaited.end());
  if (const auto group = groups_.find(query.group); group != groups_.end()) {
    status.group = group->second->report(asker, query.sequence);
  }
  return status;
}

void Engine::fail_with_current_exception() noexcept {
  const auto own_fault = [this](std::string_view reason) {
    return Failure{Failure::Type::peer, context_.rank,
                   fmt::format("rank {} failed inside a call: {}", context_.rank, reason)};
  };
  try {
    throw;
  } catch (const FailureFound& found) {
    fail(found.failure());
  } catch (const std::exception& error) {
    fail(own_fault(error.what()));
  } catch (...) {
    fail(own_fault("its reduction function threw"));
  }
}

void Engine::fail(Failure failure) {
  if (failure_) return;
  abandon(std::move(failure));
  guarded([this] { send_notice(Network::supervisor, *failure_); });
}

void Engine::abandon(SharedFailure failure) {
  if (failure_) return;
  failure_ = std::move(failure);
  context_.network.cancel_zero_copy();
  for (Activity* activity : std::exchange(busy_, {})) activity->abandon(failure_);
  latest_ = nullptr;
  groups_.clear();
}

}  // namespace uvcoll::detail
