#include "fork_ranks.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace harness {
namespace {

/// The id of a process in each.
std::vector<std::string> hosts() {
  const char* list = std::getenv("BENCH_HOSTS");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  std::istringstream words(list == nullptr ? "" : list);
  return {std::istream_iterator<std::string>(words), {}};
}

void enter_host(int rank, int world) {
  const auto host = static_cast<std::size_t>(rank * std::ssize(hosts()) / world);
  for (const char* kind : {"net", "uts"}) {
    const std::string path = "/proc/" + hosts()[host] + "/ns/" + kind;
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || setns(descriptor, 0) != 0) {
      throw std::system_error(errno, std::generic_category(), path);
    }
    close(descriptor);
  }
}

}  // namespace

bool on_several_hosts() { return !hosts().empty(); }

void fork_ranks(int world, const std::function<void(int rank)>& run) {
  for (int rank = 0; rank != world; ++rank) {
    const pid_t child = fork();
    if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The parent leaves at the first failure.
    if (on_several_hosts()) enter_host(rank, world);
    run(rank);
    return;
  }
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) throw std::runtime_error("a rank failed");
  }
}

}  // namespace harness
