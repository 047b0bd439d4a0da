#pragma once

#include <uvcoll/options.hpp>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// Recognises the launcher from the environment, and joins its job. One that it recognises but
/// cannot use is an error: many worlds of one would each give a plausible, wrong answer.
RankSetup join_launchers_job(const Options& options);

}  // namespace uvcoll::detail
