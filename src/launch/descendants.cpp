#include "launch/descendants.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "base/processes.hpp"
#include "launch/process.hpp"

namespace uvcoll::detail {
namespace {

std::set<pid_t> children() {
  std::set<pid_t> found;
  siginfo_t unused{};
  if (::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) return found;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", no_proc)) {
    const auto process = number_in<pid_t>(entry.path().filename().native());
    if (process && parent_process_of(*process) == ::getpid()) found.insert(*process);
  }
  return found;
}

}  // namespace

Descendants::Descendants() : earlier_(children()) { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

void Descendants::kill_all() const {
  // Each generation that goes leaves us the next.
  for (bool any = true; any;) {
    std::vector<Process> generation;
    for (const pid_t child : children()) {
      if (!earlier_.contains(child) && ::kill(child, SIGKILL) == 0) {
        generation.emplace_back(child, false);
      }
    }
    any = !generation.empty();
  }
}

}  // namespace uvcoll::detail
