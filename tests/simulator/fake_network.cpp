#include "simulator/fake_network.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/multiplexer.hpp"
#include "engine/notices.hpp"

namespace uvcoll::simulator {

FakeControlPlane::FakeControlPlane(SimulationState& state)
    : state_(state), latencies_(state.random.next()), queues_(state.ranks.size()) {}

/// Constant for each pair, which keeps their messages in order. The supervisor's are the slowest:
/// before a rank hears that another has left, it takes in whatever that one sent.
Duration FakeControlPlane::latency(int from, int to) const {
  const Duration most = state_.scenario.conditions.latency;
  if (from == Network::supervisor || most == Duration::zero()) return most;
  Random random = latencies_.fork(from).fork(to);
  return random.one_in(2) ? Duration::zero() : Duration(random.below(most.count()));
}

void FakeControlPlane::send(ControlMessage message) {
  const Duration delay = latency(message.from, message.to);
  if (delay == Duration::zero()) {
    arrive(std::move(message));
  } else {
    in_transit_.emplace(state_.now + delay, std::move(message));
  }
}

void FakeControlPlane::deliver_due() {
  while (!in_transit_.empty() && in_transit_.begin()->first <= state_.now) {
    arrive(std::move(in_transit_.extract(in_transit_.begin()).mapped()));
  }
}

void FakeControlPlane::arrive(ControlMessage message) {
  if (message.to != Network::supervisor) {
    state_.give_turn(message.to);
    at(queues_, message.to).push_back(std::move(message));
    return;
  }
  const Notice notice = decode_notice(message.notice, state_.scenario.world);
  if (const auto* failure = std::get_if<Failure>(&notice)) {
    if (cause_) return;
    cause_ = *failure;
  }
  ++state_.progress;
  tell_all(message.notice);
}

void FakeControlPlane::tell_all(const Encoded& notice) {
  for (int rank = 0; rank != state_.scenario.world; ++rank) {
    send({Network::supervisor, rank, notice});
  }
}

ControlMessage FakeControlPlane::take(int rank) {
  std::vector<ControlMessage>& box = at(queues_, rank);
  const int sender = box[state_.random.below(box.size())].from;
  const auto next = sender == Network::supervisor
                        ? box.begin()
                        : std::ranges::find(box, sender, &ControlMessage::from);
  ControlMessage message = std::move(*next);
  box.erase(next);
  return message;
}

void FakeControlPlane::report_crash(int rank) {
  const Failure failure{Failure::Type::peer, rank, fmt::format("rank {} was killed", rank)};
  send({rank, Network::supervisor, encode_notice(failure)});
}

void FakeControlPlane::report_departure(int rank) {
  send({rank, Network::supervisor, encode_notice(Departed{rank})});
}

StreamWriter& FakeNetwork::writer(const LinkId& link) {
  const auto [entry, is_new] = writers_.try_emplace(link, state_, rank_, link.peer);
  if (is_new) send({rank_, link.peer, {}, &entry->second, {link.group, link.lane, rank_}});
  return entry->second;
}

StreamReader* FakeNetwork::reader(const LinkId& link) {
  const auto known = readers_.find(link);
  return known == readers_.end() ? nullptr : known->second;
}

void FakeNetwork::release(GroupId group) {
  for (auto& [id, link] : writers_) link.writer_released |= id.group == group;
  for (auto& [id, link] : readers_) link->reader_released |= id.group == group;
}

void FakeNetwork::cancel_zero_copy() {
  if (memory_) memory_->withdraw();
  for (auto& [id, link] : writers_) link.cancel_zero_copy();
}

void FakeNetwork::send_notice(int rank, Bytes notice) {
  send({rank_, rank, {notice.begin(), notice.end()}});
}

void FakeNetwork::send(ControlMessage message) {
  if (!at(state_.ranks, rank_).has_faulted) control_.send(std::move(message));
}

bool FakeNetwork::backed_up(int rank) const {
  return control_.waiting_for(rank) > 16 * state_.ranks.size();
}

bool FakeNetwork::arm(const LinkWait& wait) {
  if (wait.what == WaitFor::data) {
    const auto link = readers_.find(wait.link);
    return link == readers_.end() || link->second->arm(wait.what);
  }
  if (wait.what == WaitFor::ack && wait.link.group == Multiplexer::shared) return true;  // Credit.
  const auto link = writers_.find(wait.link);
  return link == writers_.end() || link->second.arm(wait.what);
}

std::vector<int> FakeNetwork::blocked_by(GroupId group) const {
  std::vector<int> readers;
  for (const auto& [id, link] : writers_) {
    if (id.group == group && id.lane == Lane::collectives && link.blocks_writer()) {
      readers.push_back(id.peer);
    }
  }
  return readers;
}

}  // namespace uvcoll::simulator
