#pragma once

#include <uvcoll/comm.hpp>
#include <vector>

namespace uvcoll::detail {

/// `Comm::regroup`. With ranks that are `excluded`, the job need not have failed, and goes on
/// beside the new one until it is closed. Only a job with no supervisor of ours can exclude any.
Future<Comm> regroup(const Comm& comm, std::vector<int> excluded = {});

}  // namespace uvcoll::detail
