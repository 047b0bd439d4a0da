#include "simulator/regroup/voter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace uvcoll::simulator::regroup {

Election::Election(World& world, const Roster& members, std::vector<Packet>& sent)
    : roster(members) {
  for (int rank = 0; rank != roster.size(); ++rank) voters.emplace_back(world, *this, sent, rank);
}

Voter::Voter(World& world, Election& election, std::vector<Packet>& sent, int rank)
    : world_(world),
      election_(election),
      sent_(sent),
      rank_(rank),
      connections_(election.roster.origins.size()),
      influences_{only(origin()), {}} {}

void Voter::open(const std::vector<int>& out_of_reach) {
  const Roster& roster = election_.roster;
  vote_.emplace(Vote::Settings{.generation = static_cast<std::uint64_t>(roster.generation),
                               .rank = rank_,
                               .voters = roster.size(),
                               .limit = world_.fate.limit,
                               .port = port_of(origin(), roster.generation + 1),
                               .out_of_reach = out_of_reach});
  period_.begin = last_turn_ = world_.now;
}

void Voter::take_turn() {
  // A longer gap means that the process was stopped.
  const Duration elapsed = std::min(world_.now - last_turn_, longest_tick);
  last_turn_ = world_.now;
  time_counted_ += elapsed;
  vote_->tick(elapsed);
  read_inbox();
  if (world_.random.one_in(world_.fate.stray_odds)) deliver_stray();
  if (outcome() != Vote::Outcome::pending) return;

  world_.note(Mishap::Moment::voting_turn, election_.roster, origin());
  if (!world_.runs(origin())) return;
  for (int rank = 0; rank != election_.roster.size(); ++rank) watch(rank);
  advance();
}

void Voter::read_inbox() {
  while (next_delivery() <= world_.now && world_.runs(origin())) {
    Packet packet = std::move(inbox_.extract(inbox_.begin()).mapped());
    const Cut* cut = world_.cut_between(origin_of(packet.from), origin());
    if (cut == nullptr) {
      deliver(std::move(packet));
    } else if (cut->refuses) {
      at(connections_, packet.from).established = false;
      at(at(election_.voters, packet.from).connections_, rank_).established = false;
    } else if (cut->period.end < never) {
      inbox_.emplace(cut->period.end + world_.up_to(world_.fate.latency), std::move(packet));
    }
  }
}

void Voter::deliver(Packet packet) {
  vote_->receive(packet.from, decode_voter_state(packet.state, election_.roster.size()));
  influences_.voters |= packet.influences.voters;
  influences_.slandered |= packet.influences.slandered;
  Connection& connection = at(connections_, packet.from);
  connection.last_heard = world_.now;
  if (!std::exchange(connection.established, true)) send(packet.from);
}

void Voter::deliver_stray() {
  if (sent_.empty()) return;
  const Packet& packet = sent_[world_.random.below(sent_.size())];
  const int voters = election_.roster.size();
  if (packet.generation == election_.roster.generation) return;
  if (packet.from >= voters || packet.from == rank_) return;
  try {
    vote_->receive(packet.from, decode_voter_state(packet.state, voters));
    world_.see(Sight::stray_message);
  } catch (const Error&) {
    return;  // It names a rank that this generation lacks.
  }
}

void Voter::watch(int rank) {
  if (!at(connections_, rank).watched || !seems_gone(rank)) return;
  vote_->note_gone(rank);

  const Voter& other = at(election_.voters, rank);
  if (other.closed_at() == never) influences_.slandered |= only(other.origin());
  if (other.outcome() == Vote::Outcome::member && holds(world_.killed, other.origin()) &&
      std::ranges::count(other.state().members, rank_, &Survivor::rank) == 0) {
    world_.see(Sight::death_on_the_side_that_went_on);
  }
}

bool Voter::seems_gone(int rank) const {
  const Cut* cut = world_.cut_between(origin(), origin_of(rank));
  if (cut == nullptr) cut = world_.cut_between(origin_of(rank), origin());
  // The refusal may overtake that rank's last messages.
  if (cut == nullptr) return at(election_.voters, rank).closed_at() <= world_.now;
  if (cut->refuses) world_.see(Sight::false_refusal);
  const Duration since = std::max(cut->period.begin, at(connections_, rank).last_heard);
  return cut->refuses || world_.now - since >= world_.fate.host_timeout;
}

void Voter::advance() {
  for (const int rank : vote_->advance()) {
    Connection& connection = at(connections_, rank);
    if (!std::exchange(connection.watched, true)) connection.last_heard = world_.now;
    send(rank);
  }
  if (outcome() != Vote::Outcome::pending) {
    period_.end = world_.now;
  } else if (time_counted_ >= world_.fate.limit + vote_->longest_overrun()) {
    world_.report(election_.roster, fmt::format("{} hangs in the vote", origin()));
  }
}

void Voter::send(int rank) {
  if (world_.has_ended(origin())) return;
  const Roster& roster = election_.roster;
  const Packet& packet = sent_.emplace_back(
      Packet{roster.generation, rank_, encode_voter_state(state()), influences_});
  Voter& receiver = at(election_.voters, rank);
  // A rank that is stopped among its messages sends the rest when it wakes.
  const Duration leaves = std::max(world_.now, world_.runs_from(origin()));
  Duration slowest = world_.fate.latency;
  do {
    const Duration due = leaves + world_.up_to(slowest);
    receiver.inbox_.emplace(due, packet);
    Duration& turn = at(world_.next_turn, receiver.origin());
    if (receiver.is_open()) turn = std::min(turn, due);
    slowest *= 2;
  } while (world_.random.one_in(world_.fate.repeat_odds) && slowest < world_.fate.limit);

  world_.note(Mishap::Moment::message, roster, origin());
  if (!vote_->leader() && state().promised.round != 0 && state().promised.leader == rank_) {
    world_.note(Mishap::Moment::leaders_message, roster, origin());
  }
}

}  // namespace uvcoll::simulator::regroup
