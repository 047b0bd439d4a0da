#pragma once

#include <uvcoll/comm.hpp>

#include "cli/benchmark/timer.hpp"

namespace uvcoll::benchmark {

TimedCall uvcoll_call(Comm& comm, Workload& work);

}  // namespace uvcoll::benchmark
