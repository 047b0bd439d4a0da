#pragma once

#include <memory_resource>
#include <uvcoll/comm.hpp>

#include "cli/benchmark/timer.hpp"

namespace uvcoll::benchmark {

TimedCall uvcoll_call(Comm& comm, Workload& work);

/// `comm.memory()`, or null if this is compiled against a library that lacks it.
template <class AnyComm>
std::pmr::memory_resource* shared_memory_of(AnyComm& comm) {
  if constexpr (requires { comm.memory(); }) {
    return comm.memory();
  } else {
    return nullptr;
  }
}

}  // namespace uvcoll::benchmark
