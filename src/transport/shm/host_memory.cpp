#include "transport/shm/host_memory.hpp"

#include <sched.h>

#include <cerrno>
#include <utility>

#include "base/cache.hpp"

namespace uvcoll::detail {
namespace {

std::vector<std::uint16_t> places_among(const std::vector<int>& ranks) {
  std::vector<std::uint16_t> places(static_cast<std::size_t>(ranks.back()) + 1);
  for (std::uint16_t place = 0; const int rank : ranks) {
    places[static_cast<std::size_t>(rank)] = place++;
  }
  return places;
}

bool agree_on(std::atomic<std::uint8_t>& verdict, bool own) {
  std::uint8_t earlier = 0;
  return verdict.compare_exchange_strong(earlier, own ? 2 : 1) ? own : earlier == 2;
}

}  // namespace

Descriptor HostMemory::create(std::size_t ranks) {
  return ranks > 1 ? HostFile::create(fixed_bytes(ranks)) : Descriptor();
}

HostMemory::HostMemory(SharedDescriptor file, const std::vector<int>& ranks, int rank, bool crowded)
    : file_(std::make_shared<HostFile>(std::move(file), fixed_bytes(ranks.size()))),
      ranks_(ranks.size()),
      places_(places_among(ranks)),
      own_(presence_of(rank)),
      traits_{least_shared_bytes, agree_on(presence_of(ranks.front()).crowded, crowded),
              agree_on(presence_of(ranks.front()).long_slices,
                       this_processor == Processor::zen_5_or_later)} {
  own_.doorbell = doorbell_.name();
}

SharedMemory::Address HostMemory::home_of(int rank) const {
  return HostFile::fixed_address((ranks_ * sizeof(Presence)) + (place_of(rank) * home_bytes));
}

SharedMemory::Address HostMemory::reserve(std::size_t bytes) {
  errno = EFBIG;
  const std::optional<Address> address = file_->take_range(bytes);
  if (!address || !file_->commit(*address, bytes)) throw_errno("reserve shared memory");
  return *address;
}

bool HostMemory::has_withdrawn(int rank) const {
  std::atomic_thread_fence(std::memory_order_acquire);  // What was read of its buffers comes first.
  return presence_of(rank).withdrawn.load(std::memory_order_relaxed) != 0;
}

void HostMemory::wake(int rank) {
  Presence& presence = presence_of(rank);
  if (presence.sleeper.load() == Sleeper::nobody) return;
  switch (presence.sleeper.exchange(Sleeper::nobody)) {
    case Sleeper::nobody: break;
    case Sleeper::loop: doorbell_.ring(presence.doorbell); break;
    case Sleeper::waiter: SharedFutex::wake(presence.wake_ups); break;
  }
}

void HostMemory::expect_wake(Sleeper sleeper) {
  Sleeper earlier = Sleeper::nobody;
  if (sleeper == Sleeper::loop) {
    own_.sleeper.compare_exchange_strong(earlier, sleeper);
  } else {
    own_.sleeper = sleeper;
  }
}

SharedFutex HostMemory::futex() const { return {{file_, &own_.wake_ups}, own_.wake_ups}; }

void HostMemory::note_core() {
  const int core = ::sched_getcpu() + 1;
  if (own_.core.load(std::memory_order_relaxed) != core) own_.core = core;
}

bool HostMemory::runs_elsewhere(int rank) const {
  const int theirs = presence_of(rank).core.load(std::memory_order_relaxed);
  return theirs != 0 && theirs != own_.core.load(std::memory_order_relaxed);
}

}  // namespace uvcoll::detail
