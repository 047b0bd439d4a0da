#include "simulator/fake_network.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/notices.hpp"

namespace uvcoll::simulator {

PostOffice::PostOffice(Stage& stage)
    : stage_(stage), latencies_(stage.random.next()), boxes_(stage.seats.size()) {}

/// Constant for each pair, which keeps their parcels in order. The supervisor's are the slowest:
/// before a rank hears that another has left, it takes in whatever that one sent.
Duration PostOffice::latency(int from, int to) const {
  const Duration most = stage_.scenario.conditions.latency;
  if (from == Network::supervisor || most == Duration::zero()) return most;
  Random random = latencies_.fork(from).fork(to);
  return random.one_in(2) ? Duration::zero() : Duration(random.below(most.count()));
}

void PostOffice::send(Parcel parcel) {
  const Duration delay = latency(parcel.from, parcel.to);
  if (delay == Duration::zero()) {
    arrive(std::move(parcel));
  } else {
    in_transit_.emplace(stage_.now + delay, std::move(parcel));
  }
}

void PostOffice::deliver_due() {
  while (!in_transit_.empty() && in_transit_.begin()->first <= stage_.now) {
    arrive(std::move(in_transit_.extract(in_transit_.begin()).mapped()));
  }
}

void PostOffice::arrive(Parcel parcel) {
  if (parcel.to != Network::supervisor) {
    stage_.give_turn(parcel.to);
    at(boxes_, parcel.to).push_back(std::move(parcel));
    return;
  }
  const Notice notice = decode_notice(parcel.notice, stage_.scenario.world);
  if (const auto* failure = std::get_if<Failure>(&notice)) {
    if (cause_) return;
    cause_ = *failure;
  }
  ++stage_.progress;
  tell_all(parcel.notice);
}

void PostOffice::tell_all(const Encoded& notice) {
  for (int rank = 0; rank != stage_.scenario.world; ++rank) {
    send({Network::supervisor, rank, notice});
  }
}

Parcel PostOffice::take(int rank) {
  std::vector<Parcel>& box = at(boxes_, rank);
  const int sender = box[stage_.random.below(box.size())].from;
  const auto next =
      sender == Network::supervisor ? box.begin() : std::ranges::find(box, sender, &Parcel::from);
  Parcel parcel = std::move(*next);
  box.erase(next);
  return parcel;
}

void PostOffice::report_crash(int rank) {
  const Failure failure{Failure::Type::peer, rank, fmt::format("rank {} was killed", rank)};
  send({rank, Network::supervisor, encode_notice(failure)});
}

void PostOffice::report_departure(int rank) {
  send({rank, Network::supervisor, encode_notice(Departed{rank})});
}

StreamWriter& FakeNetwork::writer(const LinkId& link) {
  const auto [entry, is_new] = writers_.try_emplace(link, stage_, rank_, link.peer);
  if (is_new) send({rank_, link.peer, {}, &entry->second, {link.group, link.lane, rank_}});
  return entry->second;
}

StreamReader* FakeNetwork::reader(const LinkId& link) {
  const auto known = readers_.find(link);
  return known == readers_.end() ? nullptr : known->second;
}

void FakeNetwork::release(GroupId group) {
  for (auto& [id, link] : writers_) link.outlet_released |= id.group == group;
  for (auto& [id, link] : readers_) link->inlet_released |= id.group == group;
}

void FakeNetwork::take_back_loans() {
  for (auto& [id, link] : writers_) link.take_back_loans();
}

void FakeNetwork::tell(int rank, Bytes notice) {
  send({rank_, rank, {notice.begin(), notice.end()}});
}

void FakeNetwork::send(Parcel parcel) {
  if (!at(stage_.seats, rank_).struck) post_.send(std::move(parcel));
}

bool FakeNetwork::backed_up(int rank) const {
  return post_.waiting_for(rank) > 16 * stage_.seats.size();
}

bool FakeNetwork::arm(const LinkWait& wait) {
  if (wait.what == WaitFor::data) {
    const auto link = readers_.find(wait.link);
    return link == readers_.end() || link->second->arm(wait.what);
  }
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
