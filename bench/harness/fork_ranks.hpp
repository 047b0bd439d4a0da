#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <functional>
#include <stdexcept>
#include <system_error>

namespace harness {

/// For a contender with no launcher. Returns in every rank when `run` has, and in the parent once
/// they have all exited.
inline void fork_ranks(int world, const std::function<void(int rank)>& run) {
  for (int rank = 0; rank != world; ++rank) {
    const pid_t child = fork();
    if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The parent leaves at the first failure.
    run(rank);
    return;
  }
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) throw std::runtime_error("a rank failed");
  }
}

}  // namespace harness
