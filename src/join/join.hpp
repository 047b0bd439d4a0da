#pragma once

#include <uvcoll/connect.hpp>

#include "join/joining_rank.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// Makes a job of the ranks that share `exchange`, in two rounds:
///
///   1. Each says who it is, with a nonce. From these all derive the job's id and secret.
///   2. Each listens, and says where, or why it cannot. So all listen before any returns.
///
/// A rank that fails after the first round still takes part in the second, so that none is left
/// waiting for it.
RankSetup join(const JoiningRank& self, const Exchange& exchange);

}  // namespace uvcoll::detail
