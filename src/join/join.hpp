#pragma once

#include <uvcoll/connect.hpp>

#include "join/joining_rank.hpp"
#include "join/wait.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// Makes a job of the ranks that share `exchange`, in rounds:
///
///   1. Each says who it is, with a nonce. From these all derive the job's id and secret.
///   2. Each listens, and says where, or why it cannot. So all listen before any returns.
///   3. On several hosts, each says whom it could not reach. This is repeated if some were slow.
///
/// A rank that fails in one round still takes part in the next, so that none is left waiting for
/// it. An exchange that can see a rank's death ends the probes with `all_are_there`, and must then
/// throw in its next round.
RankSetup join(
    JoiningRank& self, const Exchange& exchange,
    const KeepsWaiting& all_are_there = [] { return true; });

}  // namespace uvcoll::detail
