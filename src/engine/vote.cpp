#include "engine/vote.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/encoded.hpp"

namespace uvcoll::detail {
namespace {

using Stage = VoterState::Stage;

/// A rank leaves the lead to those below it for this long, times the logarithm of their number.
constexpr std::chrono::milliseconds time_to_lead{100};

using VoterFields = std::tuple<std::uint64_t, std::uint64_t, int, std::vector<int>, std::uint8_t,
                               Stage, Ballot, Ballot, std::vector<Survivor>, std::vector<int>>;

}  // namespace

Encoded encode_voter_state(const VoterState& s) {
  return encoded(VoterFields(s.generation, s.version, s.port, s.out_of_reach, s.overdue, s.stage,
                             s.promised, s.accepted, s.members, s.missed));
}

VoterState decode_voter_state(Bytes bytes, int voters) {
  Reader in(bytes);
  VoterState s;
  std::tie(s.generation, s.version, s.port, s.out_of_reach, s.overdue, s.stage, s.promised,
           s.accepted, s.members, s.missed) = decode<VoterFields>(in);
  const auto is_voter = [voters](int rank) { return rank >= 0 && rank < voters; };
  Reader::require(in.done() && s.stage <= Stage::finished &&
                  std::ranges::all_of(s.out_of_reach, is_voter) &&
                  std::ranges::all_of(s.missed, is_voter) &&
                  std::ranges::all_of(s.members, is_voter, &Survivor::rank) &&
                  std::ranges::is_sorted(s.members, std::less_equal(), &Survivor::rank));
  return s;
}

Vote::Vote(const Settings& settings)
    : rank_(settings.rank),
      limit_(settings.limit),
      own_{.generation = settings.generation,
           .port = settings.port,
           .out_of_reach = settings.out_of_reach},
      published_(own_),
      peers_(static_cast<std::size_t>(settings.voters)) {}

void Vote::receive(int from, VoterState state) {
  if (state.generation != own_.generation) return;
  Peer& sender = peer(from);
  sender.gone = false;
  sender.heard_at = now_;
  if (sender.state && sender.state->version >= state.version) return;
  if (state.overdue) limit_ = std::min(limit_, now_);
  // Or else each rank would find out for itself only once its turn to lead had come.
  for (const int rank : state.missed) peer(rank).missed = true;
  if (state.stage > own_.stage) {
    own_.stage = state.stage;
    own_.members = state.members;
    last_move_ = now_;
  }
  sender.state = std::move(state);
}

void Vote::note_gone(int rank) { peer(rank).gone = true; }

std::vector<int> Vote::advance() {
  if (outcome_ != Outcome::pending) return {};
  note_time();
  const bool leads = may_lead();
  if (leader_) follow(*state_of(*leader_));
  if (leads) lead();
  if (own_.stage == Stage::decided && now_ - limit_ >= longest_overrun()) {
    own_.stage = Stage::finished;
  }
  outcome_ = find_outcome(leads);
  if (outcome_ == Outcome::no_majority) own_.missed = gone();
  if (own_ != published_) {
    ++own_.version;
    published_ = own_;
  }
  return recipients(leads);
}

// Who leads. None of this matters for safety: Paxos is safe with any number of leaders.

template <class Predicate>
std::vector<int> Vote::ranks_that(Predicate holds) const {
  std::vector<int> ranks;
  for (int rank = 0; rank != voters(); ++rank) {
    if (holds(rank)) ranks.push_back(rank);
  }
  return ranks;
}

const VoterState* Vote::state_of(int rank) const {
  const std::optional<VoterState>& heard = peer(rank).state;
  if (rank == rank_) return &own_;
  return heard ? &*heard : nullptr;
}

bool Vote::is_awake(int rank) const {
  const Peer& other = peer(rank);
  return other.state && !other.gone && now_ - other.heard_at < 3 * beat();
}

std::optional<int> Vote::leader() const {
  for (int rank = 0; rank != rank_; ++rank) {
    if (is_awake(rank)) return rank;
  }
  return std::nullopt;
}

std::vector<int> Vote::gone() const {
  return ranks_that([this](int rank) { return is_gone(rank); });
}

std::vector<int> Vote::silent() const {
  return ranks_that([this](int rank) { return state_of(rank) == nullptr && !peer(rank).gone; });
}

bool Vote::has_waited(Duration since) const noexcept {
  return now_ - std::max(limit_, since) >= grace();
}

void Vote::note_time() {
  own_.overdue = now_ >= limit_;
  if (std::exchange(leader_, leader()) != leader_) leader_since_ = last_move_ = now_;
}

bool Vote::may_lead() const {
  const auto below = std::count_if(peers_.begin(), peers_.begin() + rank_,
                                   [](const Peer& lower) { return !lower.gone; });
  return !leader_ &&
         now_ - leader_since_ >= time_to_lead * std::bit_width(static_cast<unsigned>(below));
}

// Paxos. A leader's state stands for its prepare and accept messages, and a follower's for the
// answers to them.

void Vote::follow(const VoterState& leader) {
  if (own_.stage != Stage::voting) return;
  own_.promised = std::max(own_.promised, leader.promised);
  if (leader.accepted < own_.promised) return;
  own_.accepted = leader.accepted;
  own_.members = leader.members;
}

void Vote::lead() {
  if (own_.stage == Stage::voting) {
    Ballot highest = own_.promised;
    for (const Peer& other : peers_) {
      if (other.state) highest = std::max(highest, other.state->promised);
    }
    if (highest.round == 0 || highest.leader != rank_) {
      own_.promised = {highest.round + 1, rank_};
      last_move_ = now_;
    }
    if (own_.accepted != own_.promised) propose();

    const std::vector<int> acceptors = ranks_that([this](int rank) {
      return state_of(rank) != nullptr && state_of(rank)->accepted == own_.promised;
    });
    if (std::ssize(acceptors) < majority()) return;
    own_.stage = Stage::decided;
    last_move_ = now_;
  }
  // A voter that left any sooner might take with it the majority that a member needs to find out.
  const auto knows = [this](const Survivor& member) {
    const VoterState* state = state_of(member.rank);
    return peer(member.rank).gone || (state != nullptr && state->stage != Stage::voting);
  };
  if (std::ranges::all_of(own_.members, knows) || has_waited(last_move_))
    own_.stage = Stage::finished;
}

void Vote::propose() {
  // A leader that no longer hears a majority may be the one that is cut off, and must not choose.
  std::vector<int> promisers = ranks_that([this](int rank) {
    return rank == rank_ || (is_awake(rank) && state_of(rank)->promised == own_.promised);
  });
  if (std::ssize(promisers) < majority()) {
    lacked_majority_at_ = now_;
    return;
  }

  const auto accepted_by = [this](int rank) { return state_of(rank)->accepted; };
  const VoterState& latest = *state_of(std::ranges::max(promisers, {}, accepted_by));
  if (latest.accepted.round != 0) {
    own_.members = latest.members;  // It may have been decided.
  } else {
    // Ranks turn to a new leader one by one, so the first majority may not be all who are there.
    const bool has_all = std::ssize(promisers) + std::ssize(gone()) == voters();
    if (!has_all && !has_waited(lacked_majority_at_)) return;
    own_.members = choose_members(std::move(promisers));
  }
  own_.accepted = own_.promised;
  last_move_ = now_;
}

/// Leaves out whoever cannot reach the most others, until all the rest can reach each other.
std::vector<Survivor> Vote::choose_members(std::vector<int> ranks) const {
  while (true) {
    std::map<int, std::set<int>, std::greater<>> cut_from;
    for (const int rank : ranks) {
      for (const int other : state_of(rank)->out_of_reach) {
        if (!std::ranges::binary_search(ranks, other)) continue;
        cut_from[rank].insert(other);
        cut_from[other].insert(rank);
      }
    }
    if (cut_from.empty()) break;
    const auto cuts = [](const auto& entry) { return entry.second.size(); };
    std::erase(ranks, std::ranges::max_element(cut_from, {}, cuts)->first);
  }
  std::vector<Survivor> members;
  members.reserve(ranks.size());
  for (const int rank : ranks) members.push_back({rank, state_of(rank)->port});
  return members;
}

Vote::Outcome Vote::find_outcome(bool leads) const {
  if (own_.stage == Stage::finished) {
    const bool stays = std::ranges::binary_search(own_.members, rank_, {}, &Survivor::rank);
    return stays ? Outcome::member : Outcome::left_out;
  }
  if (own_.stage == Stage::decided) return Outcome::pending;
  // Giving up is always safe, and lets those that follow this rank turn to another.
  const auto left = voters() - std::ssize(gone());
  if (left < majority()) return Outcome::no_majority;
  const bool too_few_came =
      leads && has_waited(last_move_) && left - std::ssize(silent()) < majority();
  return too_few_came || now_ - limit_ >= longest_overrun() ? Outcome::timed_out : Outcome::pending;
}

std::vector<int> Vote::recipients(bool leads) {
  // With no leader, a rank calls on the one that should be it.
  const auto lowest = std::ranges::find(peers_, false, &Peer::gone) - peers_.begin();
  const int followed = leader_.value_or(static_cast<int>(lowest));
  std::vector<int> ranks = ranks_that([&](int rank) {
    const Peer& other = peer(rank);
    if (is_awake(rank) && now_ - other.sent_at >= beat()) return true;
    const bool wants_result = other.state && own_.stage != Stage::voting;
    return rank != rank_ && other.version_sent != own_.version &&
           (wants_result || (!other.gone && (leads || rank == followed || other.missed)));
  });
  for (const int rank : ranks) {
    peer(rank).version_sent = own_.version;
    peer(rank).sent_at = now_;
  }
  return ranks;
}

}  // namespace uvcoll::detail
