#include "engine/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace uvcoll::detail {

Engine::Engine(Network& network, int rank, int world, const Options& options, Warn warn)
    : context_{network, rank, {options.mode, options.algorithm, options.transport, options.order}},
      world_(world),
      watchdog_(network, context_.departed, rank, world, options,
                {[this](int peer, const Query& query) {
                   // A rank that is not reading needs no second question.
                   if (!context_.network.backed_up(peer)) send_notice(peer, query);
                 },
                 std::move(warn)}) {
  context_.scratch.reserve(Scratch::most_spare);
  SharedMemory* const memory = network.shared_memory();
  if (memory != nullptr && network.share_memory(rank, rank)) context_.boards.emplace(*memory);
}

BoardAddress Engine::reserve_board() {
  return context_.boards && has_groups() ? context_.boards->reserve() : BoardAddress();
}

std::shared_ptr<Group> Engine::open_group(GroupId id, std::vector<int> members,
                                          std::span<const BoardAddress> boards) {
  const auto rank = static_cast<int>(std::ranges::find(members, context_.rank) - members.begin());
  GroupMembers made{id, std::move(members), rank};
  // The other modes are there to show what happens on a link that fills up.
  if (id != GroupMembers::whole_job && context_.tuning.mode == Mode::concurrent) {
    made.carrier = Multiplexer::shared;
  }
  if (!failure_) guarded([&] { find_nodes(made, boards); });
  auto group = std::make_shared<Group>(context_, std::move(made), busy_);
  if (!failure_) {
    groups_.emplace(id, group);
    context_.streams.open(id);
  }
  return group;
}

void Engine::find_nodes(GroupMembers& members, std::span<const BoardAddress> boards) {
  const Network& network = context_.network;
  for (int r = 0; r != members.world(); ++r) {
    members.spans_hosts = members.spans_hosts || network.is_remote(members.job_rank(r));
    if (r == 0 || !network.share_memory(members.job_rank(r - 1), members.job_rank(r))) {
      members.node_firsts.push_back(r);
    }
  }
  members.node_firsts.push_back(members.world());
  if (!context_.boards) return;

  const Node node = members.nodes()[members.nodes().index_of(members.rank)];
  std::vector<Board::Member> neighbours;
  for (int r = node.first; r != node.end; ++r) {
    const int job_rank = members.job_rank(r);
    neighbours.push_back({boards.empty() ? BoardAddress{context_.boards->memory().home_of(job_rank)}
                                         : boards[static_cast<std::size_t>(r)],
                          job_rank});
  }
  if (node.size() == 1) {
    context_.boards->give_back(neighbours.front().board);
  } else {
    members.board = &context_.boards->open(node, members.rank, neighbours);
  }
}

std::vector<std::shared_ptr<Group>> Engine::open_groups() const {
  std::vector<std::shared_ptr<Group>> open;
  open.reserve(groups_.size());
  for (const auto& [id, group] : groups_) open.push_back(group);
  return open;
}

template <class Messages>
void Engine::post_message(Messages& messages, Request& request) {
  busy_.add(messages);
  // Or a short limit would count the time that earlier calls have waited.
  if (request.timeout) messages.stall.progress.reset();
  guarded([&] { messages.post(request); });
}

std::uint64_t Engine::post(Group& group, Request& request) {
  const Kind kind = request.call.kind;
  request.timeout = group.members().timeout;
  watchdog_.note_post();
  if (kind == Kind::close) {
    group.members().closing = true;
    group.any_source().stall.progress.reset();  // From now on it has a limit.
  }
  if (group.collectives().closed()) {
    context_.finish(request);
  } else if (failure_) {
    context_.finish(request, failure_);
  } else if (is_message(kind)) {
    request.number = ++group.members().messages_posted;
    kind == Kind::recv_any ? post_message(group.any_source(), request)
                           : post_message(group.messages(request.call.peer), request);
  } else {
    busy_.add(group.collectives());
    return group.collectives().post(request);
  }
  return 0;
}

bool Engine::advance(Sweep sweep) {
  const std::uint64_t before = context_.streams.progress();
  bool moved = false;
  guarded([&] {
    moved = busy_.advance(sweep, [this](const Activity& done) {
      if (done.members().closing) remove_closed_group(done.members());
    });
  });
  return moved || !finished().empty() || context_.streams.progress() != before;
}

void Engine::remove_closed_group(const GroupMembers& members) {
  const auto group = groups_.find(members.id);
  const CallQueue& collectives = group->second->collectives();
  if (!collectives.closed()) return;
  // What is left are messages that no receive will ever be posted for.
  busy_.remove_all_of(members);
  context_.streams.release(members.id, collectives.all_have_closed());
  if (members.board != nullptr && collectives.all_have_closed()) members.board->retire();
  if (!collectives.all_have_closed()) closed_alone_.insert(*group);
  groups_.erase(group);
}

void Engine::add_waits(std::vector<LinkWait>& waits, Sweep sweep) const {
  for (const Activity* activity : busy_.of(sweep)) activity->add_waits(waits);
}

void Engine::arm() {
  for (Activity* activity : busy_.all()) activity->arm();
}

void Engine::tick(Duration elapsed) {
  advance();
  guarded([&] {
    watchdog_.tick(busy_.all(), elapsed);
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
    advance(query->round == 0 ? Sweep::lively : Sweep::all);  // "Blocked" must be up to date.
    watchdog_.on_query(from, *query, busy_.all());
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
    watchdog_.on_status(from, std::move(*status), busy_.all());
  } else if (auto* failure = std::get_if<Failure>(&notice)) {
    // Passed on even so: the supervisor must have the cause before this rank exits because of it.
    from == Network::supervisor ? abandon(std::move(*failure)) : fail(std::move(*failure));
  } else if (const auto* departed = std::get_if<Departed>(&notice)) {
    note_departure(departed->rank);
  } else if (const auto* credit = std::get_if<Credit>(&notice)) {
    context_.streams.on_credit(from, credit->group, credit->bytes);
    // Or this rank would seem to have stopped reading its notices.
    if (credit->bytes != 0) send_notice(from, Credit{credit->group, 0});
  }
}

[[gnu::cold]] Status Engine::status_for(int asker, const Query& query) const {
  Status status{.query = query, .doing = {}, .waits_for = {}, .group = {}};
  for (const Groups* groups : {&groups_, &closed_alone_}) {
    if (const auto group = groups->find(query.group); group != groups->end()) {
      status.group = group->second->report(asker, query.sequence);
    }
  }
  if (query.round == 0) return status;  // The rest is for a table of all ranks.

  std::vector<LinkWait> waits;
  int others = 0;
  for (const Activity* activity : busy_.all()) {
    if (!activity->pending()) continue;
    // A wait for any rank is part of no cycle.
    if (!activity->witness()) activity->add_waits(waits);
    status.stalled = status.stalled || (activity->stall.length != Duration::zero() &&
                                        activity->stall.progress == activity->progress());
    if (status.doing.empty()) {
      status.doing = "in " + activity->describe();
    } else {
      ++others;
    }
  }
  status.is_stuck = groups_.empty() || (status.stalled && watchdog_.has_been_quiet());
  if (others != 0) status.doing += fmt::format(", and {} more", others);
  if (failure_) {
    status.doing = "has failed";
  } else if (groups_.empty()) {
    status.doing = "has closed";
  } else if (status.doing.empty()) {
    const Activity* latest = busy_.latest();
    status.doing = latest ? "in no call; its last was " + latest->describe() : "in no call";
  }

  std::set<int> awaited;
  for (const LinkWait& wait : waits) awaited.insert(wait.link.peer);
  status.waits_for.assign(awaited.begin(), awaited.end());
  status.sends_to = context_.network.destinations();
  return status;
}

void Engine::fail_with_current_exception() noexcept {
  const auto own_fault = [this](std::string_view reason) {
    return fault_of(context_.rank, fmt::format("failed inside a call: {}", reason));
  };
  try {
    throw;
  } catch (const FailureFound& found) {
    fail(found.failure());
  } catch (const ConnectionError& error) {
    fail({Failure::Type::peer, error.rank(), error.what()});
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
  for (Activity* activity : busy_.take_all()) activity->abandon(failure_);
  groups_.clear();
}

}  // namespace uvcoll::detail
