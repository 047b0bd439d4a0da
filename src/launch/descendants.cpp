#include "launch/descendants.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cctype>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "launch/process.hpp"

namespace uvcoll::detail {
namespace {

pid_t parent_of(const std::filesystem::path& process) {
  std::string stat;
  std::getline(std::ifstream(process / "stat"), stat, '\0');
  // The command's name comes first, and may hold any character.
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  fields >> state >> parent;
  return parent;
}

std::set<pid_t> children() {
  std::set<pid_t> found;
  siginfo_t unused{};
  if (::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) return found;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", no_proc)) {
    const std::string name = entry.path().filename();
    if (std::isdigit(static_cast<unsigned char>(name[0])) != 0 && parent_of(entry) == ::getpid()) {
      found.insert(std::stoi(name));
    }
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
