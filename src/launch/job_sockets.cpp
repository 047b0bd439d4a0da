#include "launch/job_sockets.hpp"

#include <utility>

#include "transport/shm/host_memory.hpp"

namespace uvcoll::detail {

JobSockets::JobSockets(int world) : to_come_(world) {
  if (Descriptor file = HostMemory::create(static_cast<std::size_t>(world))) {
    memory_ = share(std::move(file));
  }
  for (int rank = 0; rank != world; ++rank) listeners_.push_back(listen_as(job_, rank));
}

JobSockets::Ends JobSockets::take(int rank) {
  auto [ours, theirs] = socket_pair();
  return {{job_, rank, static_cast<int>(listeners_.size()),
           std::move(listeners_[static_cast<std::size_t>(rank)]), std::move(theirs), secret_,
           --to_come_ == 0 ? std::move(memory_) : memory_},
          std::move(ours)};
}

}  // namespace uvcoll::detail
