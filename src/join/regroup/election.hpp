#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <uvcoll/options.hpp>

#include "engine/vote.hpp"
#include "join/join_timer.hpp"
#include "join/regroup/vote_links.hpp"
#include "join/texts.hpp"

namespace uvcoll::detail {

/// Runs a `Vote` over real connections and time. The same connections then serve its members as an
/// exchange, through the lowest of them.
class Election {
 public:
  Election(const Voters& voters, const Options& options, const RegroupHints& hints, int next_port);

  /// The members of the next generation. Throws unless this rank is one of them.
  std::span<const Survivor> vote();
  /// Throws a `PeerError` if a member is lost, which it numbers as the next generation does.
  Texts exchange(const std::string& mine, JoinTimer& timer);
  /// False once the next `exchange` is sure to throw. It never waits.
  bool all_are_there();

 private:
  void send_state(int rank);
  void on_frame(int rank, VoteFrame kind, Bytes payload);
  [[nodiscard]] std::string explain_vote() const;
  [[noreturn]] void throw_outcome() const;

  [[nodiscard]] const std::vector<Survivor>& members() const { return vote_.state().members; }
  [[nodiscard]] bool is_lowest() const { return members().front().rank == voters_.rank; }
  Texts relay(const std::string& mine, JoinTimer& timer);
  /// Empty ones, if any member is lost.
  Texts await_texts(std::size_t member, std::size_t count, JoinTimer& timer);
  void send_texts(std::size_t member, std::span<const std::string> texts, JoinTimer& timer);
  bool finds_loss();

  const Voters& voters_;
  JoinTimer timer_;
  Vote vote_;
  Stopwatch watch_;
  Duration ticked_{};
  std::map<int, Texts> texts_;  // From each voter; some may come while this one still votes.
  std::optional<int> lost_;     // A member, as the next generation numbers it.
  VoteLinks links_;
};

}  // namespace uvcoll::detail
