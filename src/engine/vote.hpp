#pragma once

// How the ranks of a failed job agree on who goes on: single-decree Paxos, with each rank as a
// voter. docs/regrouping.md has the argument for its safety.

#include <compare>
#include <cstdint>
#include <optional>
#include <uvcoll/detail/codec.hpp>
#include <vector>

#include "base/bytes.hpp"
#include "engine/timeouts.hpp"

namespace uvcoll::detail {

/// One rank's try to have a group agreed. Round 0 stands for none.
struct Ballot {
  int round = 0;
  int leader = 0;

  friend auto operator<=>(const Ballot&, const Ballot&) = default;
};

/// A rank of the next group.
struct Survivor {
  int rank = 0;  // In the job that has failed.
  int port = 0;  // Where it will vote next time.

  friend bool operator==(const Survivor&, const Survivor&) = default;
};

/// All that a voter has to say, and the protocol's only message. A later one replaces any earlier,
/// so messages may be lost, repeated or reordered.
struct VoterState {
  enum class Stage : std::uint8_t {
    voting,
    decided,   // `members` are final.
    finished,  // And each of them knows that, or is no longer waited for.
  };

  std::uint64_t generation = 0;  // Of the job that has failed.
  std::uint64_t version = 0;
  int port = 0;
  std::vector<int> out_of_reach{};  // It cannot be in one group with these.
  bool overdue = false;             // Some voter has waited out the whole limit.
  Stage stage = Stage::voting;
  Ballot promised{};
  Ballot accepted{};
  std::vector<Survivor> members{};  // What it has accepted, in the order of their ranks.
  std::vector<int> missed{};        // It has given up for lack of these.

  friend bool operator==(const VoterState&, const VoterState&) = default;
};

Encoded encode_voter_state(const VoterState& state);
/// Throws unless `bytes` are a state whose ranks are all among `voters`.
VoterState decode_voter_state(Bytes bytes, int voters);

/// One rank's part in one vote. It has no clock or socket, so the simulator runs it unchanged.
class Vote {
 public:
  struct Settings {
    std::uint64_t generation;
    int rank;
    int voters;
    Duration limit;  // How long to wait for ranks that are there, but have not come.
    int port = 0;
    std::vector<int> out_of_reach{};
  };

  enum class Outcome : std::uint8_t { pending, member, left_out, no_majority, timed_out };

  explicit Vote(const Settings& settings);

  void receive(int from, VoterState state);
  /// That rank seems dead, out of reach or done, until it is heard again. This ends the wait for
  /// it and nothing else: it still counts among the voters, so a mistake here is safe.
  void note_gone(int rank);
  void tick(Duration elapsed) { now_ += elapsed; }

  /// Acts on the news, and returns the ranks to send `state` to, even if it has not changed. From
  /// then on, the caller watches those for `note_gone`. It also sends `state` on each new
  /// connection, whoever has made it.
  std::vector<int> advance();

  [[nodiscard]] const VoterState& state() const noexcept { return own_; }
  [[nodiscard]] Outcome outcome() const noexcept { return outcome_; }
  [[nodiscard]] int majority() const noexcept { return (voters() / 2) + 1; }
  /// The rank that this one follows, if any.
  [[nodiscard]] std::optional<int> leader() const;
  [[nodiscard]] bool is_gone(int rank) const { return peer(rank).gone; }
  [[nodiscard]] std::vector<int> gone() const;
  /// Those that it has not heard from, and that are not gone.
  [[nodiscard]] std::vector<int> silent() const;
  /// Every vote has an outcome by this long after its limit.
  [[nodiscard]] Duration longest_overrun() const noexcept { return 8 * grace(); }

 private:
  struct Peer {
    std::optional<VoterState> state;
    bool gone = false;
    bool missed = false;  // By a rank that has given up.
    std::optional<std::uint64_t> version_sent;
    Duration heard_at{};
    Duration sent_at{};
  };

  [[nodiscard]] int voters() const noexcept { return static_cast<int>(peers_.size()); }
  Peer& peer(int rank) { return peers_[static_cast<std::size_t>(rank)]; }
  [[nodiscard]] const Peer& peer(int rank) const { return peers_[static_cast<std::size_t>(rank)]; }
  /// Null for a rank that has not been heard.
  [[nodiscard]] const VoterState* state_of(int rank) const;
  template <class Predicate>
  [[nodiscard]] std::vector<int> ranks_that(Predicate holds) const;

  /// Ample time for a voter to answer.
  [[nodiscard]] Duration grace() const noexcept { return Duration(500 + (2 * voters())); }
  /// Whether a grace has passed both since then and since the limit.
  [[nodiscard]] bool has_waited(Duration since) const noexcept;
  /// Ranks that hear each other repeat their states this often, so that a stopped one shows.
  [[nodiscard]] Duration beat() const noexcept { return grace() / 4; }
  /// Whether it has been heard lately. One that has not loses the lead, but is still waited for.
  /// This shows within a grace, so the next leader's wait is enough for all to turn to it.
  [[nodiscard]] bool is_awake(int rank) const;

  void note_time();
  [[nodiscard]] bool may_lead() const;
  void follow(const VoterState& leader);
  void lead();
  void propose();
  [[nodiscard]] std::vector<Survivor> choose_members(std::vector<int> ranks) const;
  [[nodiscard]] Outcome find_outcome(bool leads) const;
  std::vector<int> recipients(bool leads);

  int rank_;
  Duration limit_;
  VoterState own_;
  VoterState published_;  // `own_`, as of its `version`.
  std::vector<Peer> peers_;
  Outcome outcome_ = Outcome::pending;

  std::optional<int> leader_;
  Duration now_{};
  Duration leader_since_{};  // Or without one.
  Duration last_move_{};     // A new leader, ballot, proposal or stage.
  Duration lacked_majority_at_{};
};

}  // namespace uvcoll::detail
