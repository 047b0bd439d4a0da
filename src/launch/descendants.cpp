#include "launch/descendants.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "base/read_file.hpp"
#include "launch/process.hpp"

namespace uvcoll::detail {
namespace {

std::optional<pid_t> parent_of(const std::filesystem::path& process) {
  const std::string stat = read_file(process / "stat");
  // The command's name comes first, and may hold any character. Then come the state and the parent.
  const auto fields = words_of(std::string_view(stat).substr(stat.rfind(')') + 1));
  return fields.size() < 2 ? std::nullopt : number_in<pid_t>(fields[1]);
}

std::set<pid_t> children() {
  std::set<pid_t> found;
  siginfo_t unused{};
  if (::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) return found;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", no_proc)) {
    const auto process = number_in<pid_t>(entry.path().filename().native());
    if (process && parent_of(entry) == ::getpid()) found.insert(*process);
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
