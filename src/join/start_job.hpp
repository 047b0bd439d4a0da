#pragma once

#include <functional>
#include <string_view>
#include <uvcoll/comm.hpp>
#include <uvcoll/options.hpp>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// What `init` and `connect` share: checks the settings, calls `join`, and starts the rank.
/// `caller` goes before the message of whatever `Error` comes of joining.
Comm start_job(std::string_view caller, const Options& options,
               const std::function<RankSetup()>& join);

}  // namespace uvcoll::detail
