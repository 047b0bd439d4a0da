#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "engine/vote.hpp"
#include "simulator/regroup/world.hpp"

namespace uvcoll::simulator::regroup {

/// What has gone into a voter's state, directly or through others. Only the checks read it.
struct Influences {
  Origins voters;
  Origins slandered;  // Reported gone by a host, though they were still voting.
};

struct Packet {
  int generation;
  int from;
  Encoded state;
  Influences influences;
};

class Voter;

/// The vote that follows one generation's failure.
struct Election {
  /// `sent` has the packets of all generations.
  Election(World& world, const Roster& members, std::vector<Packet>& sent);

  const Roster& roster;
  std::deque<Voter> voters;  // By rank.
};

/// Differs for each process and vote.
inline int port_of(int origin, int generation) { return (100 * generation) + origin; }

/// Hosts a production `Vote`, on a network that delays, reorders, repeats and misdelivers.
class Voter {
 public:
  Voter(World& world, Election& election, std::vector<Packet>& sent, int rank);

  /// Until now, all that was sent to it has been waiting.
  void open(const std::vector<int>& out_of_reach);
  /// Once it has an outcome, it only answers new connections.
  void take_turn();
  /// From now on it refuses.
  void close() { closed_at_ = std::min(closed_at_, world_.now); }

  [[nodiscard]] int origin() const { return origin_of(rank_); }
  [[nodiscard]] bool is_open() const { return vote_ && closed_at() == never; }
  [[nodiscard]] Vote::Outcome outcome() const {
    return vote_ ? vote_->outcome() : Vote::Outcome::pending;
  }
  [[nodiscard]] const VoterState& state() const { return vote_->state(); }
  [[nodiscard]] const Influences& influences() const { return influences_; }
  [[nodiscard]] Duration next_delivery() const {
    return inbox_.empty() ? never : inbox_.begin()->first;
  }
  /// From its call of `regroup` to its outcome, either of which may be `never`.
  [[nodiscard]] Period period() const { return period_; }
  [[nodiscard]] Duration closed_at() const {
    return std::min(closed_at_, at(world_.ended_at, origin()));
  }

 private:
  struct Connection {
    bool established = false;
    bool watched = false;
    Duration last_heard{};  // Or first watched.
  };

  [[nodiscard]] int origin_of(int rank) const { return at(election_.roster.origins, rank); }
  void read_inbox();
  void deliver(Packet packet);
  void deliver_stray();
  void watch(int rank);
  [[nodiscard]] bool seems_gone(int rank) const;
  void advance();
  void send(int rank);

  World& world_;
  Election& election_;
  std::vector<Packet>& sent_;
  int rank_;

  std::optional<Vote> vote_;
  std::vector<Connection> connections_;
  std::multimap<Duration, Packet> inbox_;
  Influences influences_;

  Period period_{never, never};
  Duration closed_at_ = never;
  Duration last_turn_{};
  Duration time_counted_{};
};

}  // namespace uvcoll::simulator::regroup
