#include "launch/rank_starter.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <filesystem>
#include <iterator>
#include <utility>
#include <uvcoll/errors.hpp>

namespace uvcoll::detail {
namespace {

void check_descriptor_limit(int world, bool survives) {
  // For each rank a socket, a pidfd and up to two pipes; and some for the loop. One that
  // regroups has two more sockets for a while.
  const rlim_t per_rank = survives ? 6 : 4;
  constexpr rlim_t besides = 32;
  std::error_code no_proc;
  const auto open_now =
      std::distance(std::filesystem::directory_iterator("/proc/self/fd", no_proc), {});
  const rlim_t needed =
      static_cast<rlim_t>(open_now) + besides + (per_rank * static_cast<rlim_t>(world));
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < needed) {
    throw UsageError(fmt::format("{} ranks need {} open files, but `ulimit -n` allows {}", world,
                                 needed, limit.rlim_cur));
  }
}

}  // namespace

int checked_world(int world, bool survives) {
  if (world < 1 || world > max_ranks) {
    throw UsageError(fmt::format("the world is {}, but must be 1 to {} ranks", world, max_ranks));
  }
  check_descriptor_limit(world, survives);
  return world;
}

RankSetup RankStarter::next_setup() {
  auto [setup, control] = sockets_.take(static_cast<int>(ranks_.size()));
  next_control_ = std::move(control);
  return std::move(setup);
}

void RankStarter::add(Process process, Descriptor report) {
  ranks_.push_back({std::move(process), std::move(next_control_), share(std::move(report))});
}

}  // namespace uvcoll::detail
