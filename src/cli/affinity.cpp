#include "cli/affinity.hpp"

#include <sched.h>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <vector>

namespace uvcoll::cli {
namespace {

std::vector<std::size_t> allowed_cores() {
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

}  // namespace

int allowed_core_count() { return static_cast<int>(allowed_cores().size()); }

void bind_to_core(int rank) {
  const std::vector<std::size_t> cores = allowed_cores();
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  CPU_SET(cores[static_cast<std::size_t>(rank) % cores.size()], &chosen);
  if (sched_setaffinity(0, sizeof chosen, &chosen) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot pin a rank to a core");
  }
}

}  // namespace uvcoll::cli
