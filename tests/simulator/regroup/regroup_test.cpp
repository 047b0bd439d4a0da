// UVCOLL_SEEDS=1234 replays one seed, and UVCOLL_SEEDS=0-999999 runs a range.

#include <fmt/format.h>

#include <cstdint>
#include <string>

#include "base/environment.hpp"
#include "engine/vote.hpp"
#include "simulator/regroup/life.hpp"
#include "support/catch.hpp"

namespace uvcoll::simulator::regroup {

using detail::VoterState;

TEST_CASE("ranks go on as one group or not at all", "[regroup]") {
  constexpr int most_complaints = 10;
  const auto chosen = detail::env_var("UVCOLL_SEEDS");
  const std::string range(chosen.value_or("0-2499"));
  const std::uint64_t first = std::stoull(range);
  const std::uint64_t last = std::stoull(range.substr(range.find('-') + 1));

  Sights sights;
  int complaints = 0;
  for (std::uint64_t seed = first; seed <= last && complaints != most_complaints; ++seed) {
    // Catch2 shows this if the seed crashes.
    INFO("UVCOLL_SEEDS=" << seed);
    const LifeReport report = simulate_life(seed);
    sights |= report.sights;
    if (report.first_problem.empty()) continue;
    FAIL_CHECK(fmt::format("replay with UVCOLL_SEEDS={}: {}", seed, report.first_problem));
    ++complaints;
  }
  REQUIRE(complaints == 0);
  if (chosen) return;
  for (std::size_t sight = 0; sight != sight_count; ++sight) {
    INFO("Sight number " << sight);
    CHECK(sights[sight]);
  }
}

TEST_CASE("when a leader gives up, all its followers try the ranks that it missed", "[regroup]") {
  using detail::Vote;
  const auto vote_of = [](int rank) {
    return Vote({.generation = 0, .rank = rank, .voters = 6, .limit = std::chrono::hours(1)});
  };
  Vote leader = vote_of(0);
  Vote last = vote_of(2);
  last.receive(1, vote_of(1).state());
  const std::vector missed{3, 4, 5};
  for (const int rank : missed) leader.note_gone(rank);
  leader.advance();
  REQUIRE(leader.outcome() == Vote::Outcome::no_majority);

  // It does not take the leader's word, since it may reach those ranks.
  last.receive(0, leader.state());
  last.note_gone(0);
  CHECK(last.advance() == std::vector{1, 3, 4, 5});
  CHECK(last.outcome() == Vote::Outcome::pending);
  for (const int rank : missed) last.note_gone(rank);
  last.advance();
  CHECK(last.outcome() == Vote::Outcome::no_majority);
}

TEST_CASE("a voter's state is decoded exactly, or refused", "[regroup]") {
  constexpr int voters = 4;
  const VoterState sound{.generation = 7,
                         .version = 9,
                         .port = 5000,
                         .out_of_reach = {1, 3},
                         .overdue = true,
                         .stage = VoterState::Stage::decided,
                         .promised = {3, 2},
                         .accepted = {2, 1},
                         .members = {{0, 5000}, {3, 5003}},
                         .missed = {2}};
  const auto is_refused = [](detail::Bytes bytes) {
    try {
      detail::decode_voter_state(bytes, voters);
      return false;
    } catch (const Error&) {
      return true;
    }
  };
  const auto is_refused_with = [&]<class T>(T VoterState::* field, const T& value) {
    VoterState state = sound;
    state.*field = value;
    return is_refused(encode_voter_state(state));
  };

  detail::Encoded bytes = encode_voter_state(sound);
  CHECK((detail::decode_voter_state(bytes, voters) == sound));
  for (std::size_t size = 0; size != bytes.size(); ++size) {
    CHECK(is_refused(detail::Bytes(bytes).first(size)));
  }
  bytes.emplace_back();
  CHECK(is_refused(bytes));

  CHECK(is_refused_with(&VoterState::stage, VoterState::Stage{3}));
  CHECK(is_refused_with(&VoterState::out_of_reach, {-1}));
  CHECK(is_refused_with(&VoterState::out_of_reach, {voters}));
  CHECK(is_refused_with(&VoterState::missed, {voters}));
  CHECK(is_refused_with(&VoterState::members, {{-1, 0}}));
  CHECK(is_refused_with(&VoterState::members, {{voters, 0}}));
  CHECK(is_refused_with(&VoterState::members, {{2, 0}, {1, 0}}));
  CHECK(is_refused_with(&VoterState::members, {{1, 0}, {1, 0}}));
}

}  // namespace uvcoll::simulator::regroup
