#include "lineup.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace harness {

Lineup::Lineup(const std::filesystem::path& file, int rank, int world)
    : rank_(static_cast<std::size_t>(rank)) {
  const auto count = static_cast<std::size_t>(world);
  const std::size_t bytes = count * sizeof(Slot);
  const int descriptor = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* memory = MAP_FAILED;
  if (descriptor >= 0 && ftruncate(descriptor, static_cast<off_t>(bytes)) == 0) {
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  }
  const int error = errno;
  if (descriptor >= 0) close(descriptor);
  if (memory == MAP_FAILED) throw std::system_error(error, std::generic_category(), file.string());
  slots_ = {static_cast<Slot*>(memory), count};
}

Lineup::~Lineup() { munmap(slots_.data(), slots_.size_bytes()); }

double Lineup::max(double value) {
  const std::size_t side = ++round_ % 2;
  slots_[rank_].values.at(side) = value;
  slots_[rank_].round.store(round_, std::memory_order_release);
  for (const Slot& slot : slots_) {
    // Another rank, or a contender's helper thread, may need this core to finish its call.
    while (slot.round.load(std::memory_order_acquire) < round_) sched_yield();
    value = std::max(value, slot.values.at(side));
  }
  return value;
}

}  // namespace harness
