#pragma once

#include "join/joining_rank.hpp"
#include "join/regroup/voters.hpp"

namespace uvcoll::detail {

/// How a job with no supervisor regroups: its ranks vote on who is left, and those `join` a new
/// job, with the settings of `self`.
RankSetup::Regroup regroup_by_vote(const JoiningRank& self, Voters voters);

/// For a world of one that has no launcher.
RankSetup::Regroup regroup_alone(const Origin& origin);

}  // namespace uvcoll::detail
