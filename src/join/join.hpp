#pragma once

#include <uvcoll/connect.hpp>

#include "join/joining_rank.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// Makes a job of the ranks that share `exchange`, in rounds:
///
///   1. Each says who it is, with a nonce. From these all derive the job's id and secret.
///   2. Each listens, and says where, or why it cannot. So all listen before any returns.
///   3. On several hosts, each says whom it could not reach. This is repeated if some were slow.
///
/// A rank that fails in one round still takes part in the next, so that none is left waiting for
/// it.
RankSetup join(JoiningRank& self, const Exchange& exchange);

}  // namespace uvcoll::detail
