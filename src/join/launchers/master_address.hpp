#pragma once

#include <uvcoll/options.hpp>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// Joins through `MASTER_ADDR` and `MASTER_PORT`, as under torchrun and whatever imitates it.
/// `rank` and `world` name the variables that hold those numbers.
RankSetup join_by_master_address(const char* rank, const char* world, const Options& options);

}  // namespace uvcoll::detail
