#pragma once

#include <functional>
#include <string_view>
#include <uvcoll/comm.hpp>
#include <uvcoll/options.hpp>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// Calls `join`, and puts `caller` before the message of whatever `Error` comes of it.
RankSetup join_as(std::string_view caller, const std::function<RankSetup()>& join);

/// What `init` and `connect` share: checks the settings, joins, and starts the rank.
Comm start_job(std::string_view caller, const Options& options,
               const std::function<RankSetup()>& join);

}  // namespace uvcoll::detail
