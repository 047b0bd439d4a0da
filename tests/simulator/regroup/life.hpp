#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string>

namespace uvcoll::simulator::regroup {

/// What may happen in a life. A sample of seeds that lacks one of these has lost its bite.
enum class Sight : std::uint8_t {
  death_in_training,
  death_in_vote,
  death_in_join,
  death_of_rank_0,
  death_of_leader,
  partition,
  even_halves,
  one_way_partition,
  false_refusal,
  pair_out_of_reach,
  death_on_the_side_that_went_on,
  late_waker,
  late_caller,
  absent_rank,
  stray_message,
  member,
  left_out,
  no_majority,
  timed_out,
  group_was_due,
  group_was_due_at_once,
  failed_call,
  caught_up,
  finished_after_three_regroups,
};

inline constexpr auto sight_count = std::size_t(Sight::finished_after_three_regroups) + 1;
using Sights = std::bitset<sight_count>;

struct LifeReport {
  std::string first_problem;  // Empty if all was well. Its first line is the complaint.
  Sights sights;
};

/// Runs a job through all its generations, until each rank has finished or is lost.
LifeReport simulate_life(std::uint64_t seed);

}  // namespace uvcoll::simulator::regroup
