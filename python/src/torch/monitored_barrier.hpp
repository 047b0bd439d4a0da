#pragma once

#include <chrono>
#include <uvcoll/comm.hpp>

namespace uvcoll::python {

/// Every rank reports to rank 0, which fails the job with the names of those that have not within
/// `timeout`: all of them, or the first. `comm` carries nothing else.
void monitored_barrier(Comm& comm, std::chrono::milliseconds timeout, bool names_all);

}  // namespace uvcoll::python
