#pragma once

#include <sched.h>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <vector>

namespace uvcoll::benchmark {

/// The cores that the calling thread may run on.
inline std::vector<std::size_t> allowed_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot list the allowed cores");
  }
  std::vector<std::size_t> cores;
  for (std::size_t core = 0; core != CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

/// Pins the calling thread, round robin by rank. Threads that a library has started stay free.
inline void bind_to_core(int rank) {
  const std::vector<std::size_t> cores = allowed_cores();
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  CPU_SET(cores[static_cast<std::size_t>(rank) % cores.size()], &chosen);
  if (sched_setaffinity(0, sizeof chosen, &chosen) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot pin a rank to a core");
  }
}

}  // namespace uvcoll::benchmark
