#include "launch/rank_starter.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <filesystem>
#include <iterator>
#include <utility>
#include <uvcoll/errors.hpp>

namespace uvcoll::detail {
namespace {

void check_descriptor_limit(int world) {
  // For each rank a socket, a pidfd and up to two pipes; and some for the loop.
  constexpr rlim_t per_rank = 4;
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

RankStarter::RankStarter(int world) {
  if (world < 1 || world > max_ranks) {
    throw UsageError(fmt::format("the world is {}, but must be 1 to {} ranks", world, max_ranks));
  }
  check_descriptor_limit(world);
  ranks_.reserve(static_cast<std::size_t>(world));
  for (int rank = 0; rank != world; ++rank) listeners_.push_back(listen_as(job_, rank));
}

RankSetup RankStarter::next_setup() {
  auto [ours, theirs] = socket_pair();
  next_control_ = std::move(ours);
  return {job_,
          static_cast<int>(ranks_.size()),
          static_cast<int>(listeners_.size()),
          std::move(listeners_[ranks_.size()]),
          std::move(theirs),
          secret_};
}

void RankStarter::add(Process process, Descriptor report) {
  ranks_.push_back({std::move(process), Channel(share(std::move(next_control_))),
                    report ? share(std::move(report)) : nullptr});
}

void RankStarter::disown() noexcept {
  for (RankProcess& rank : ranks_) rank.process.disown();
  ranks_.clear();
  listeners_.clear();
  next_control_ = {};
}

}  // namespace uvcoll::detail
