#include "join/memory_handover.hpp"

#include <fmt/format.h>

#include <utility>
#include <uvcoll/errors.hpp>

#include "base/text.hpp"
#include "join/wait.hpp"
#include "transport/shm/host_memory.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// Not the rank's own listener, on which ranks that have joined may be calling already.
int name_for_handover(int rank) { return max_ranks + rank; }

}  // namespace

MemoryHandover::MemoryHandover(JoiningRank& self, JobId job, std::vector<int> ranks)
    : self_(self), job_(job), ranks_(std::move(ranks)) {
  if (self.rank != ranks_.front()) {
    listener_ = share(listen_as(job, name_for_handover(self.rank)));
  } else if (Descriptor file = HostMemory::create(ranks_.size())) {
    file_ = share(std::move(file));
  }
}

SharedDescriptor MemoryHandover::finish() {
  self_.timer.restart();
  if (listener_) return receive();
  for (const int rank : std::span(ranks_).subspan(1)) send_to(rank);
  return file_;
}

void MemoryHandover::send_to(int rank) const {
  Descriptor socket = connect_to(job_, name_for_handover(rank)).socket;
  if (!socket) return;  // It has gone, which the first call will find.
  Channel channel(share(std::move(socket)));
  // Descriptors in transit count against `ulimit -n`, until their receivers take them.
  for (channel.send(0, {}, {file_}); !channel.flushed(); channel.flush()) {
    check_time(rank);
    wait_for({}, 1ms);
  }
}

SharedDescriptor MemoryHandover::receive() const {
  const int maker = ranks_.front();
  bool maker_is_there = true;
  while (true) {
    if (Descriptor socket = accept_connection(*listener_)) {
      Channel channel(share(std::move(socket)));
      std::optional<Channel::Frame> frame = await_frame(channel, [&] {
        check_time(maker);
        return true;
      });
      if (frame && frame->descriptors.size() == 1) return share(std::move(frame->descriptors[0]));
    } else if (!maker_is_there) {
      throw PeerError(maker, fmt::format("rank {} left while the ranks were joining", maker));
    } else if (wait_for({{listener_}}, 100ms).empty()) {
      const Connection probe = connect_to(job_, maker);
      maker_is_there = probe.socket || probe.try_again;
    }
    check_time(maker);
  }
}

void MemoryHandover::check_time(int awaited) const {
  const auto explain = [&] { return fmt::format("rank {}, which has joined, to go on", awaited); };
  if (self_.timer.keeps_waiting(explain)) return;
  throw TimeoutError(fmt::format("rank {} has joined, but has not gone on within {}", awaited,
                                 describe(self_.timer.limit())));
}

}  // namespace uvcoll::detail
