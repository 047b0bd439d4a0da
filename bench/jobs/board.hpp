#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace jobs {

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one.
  if (value == nullptr) throw std::invalid_argument(std::string("bench/compare sets ") + name);
  return value;
}

/// Where ranks meet before any library has joined them: the new file `BOARD_FILE`, for
/// `BOARD_RANKS` ranks. They sleep while they wait, and so take no time from those at work.
class Board {
 public:
  Board() : world_(std::stoi(variable("BOARD_RANKS"))) {
    const std::string file = variable("BOARD_FILE");
    const int descriptor = ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void* memory = MAP_FAILED;
    if (descriptor >= 0 && ::ftruncate(descriptor, static_cast<off_t>(bytes())) == 0) {
      memory = ::mmap(nullptr, bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    }
    const int error = errno;
    if (descriptor >= 0) ::close(descriptor);
    if (memory == MAP_FAILED) throw std::system_error(error, std::generic_category(), file);
    counters_ = static_cast<Counters*>(memory);
    slots_ = {reinterpret_cast<Slot*>(counters_ + 1), static_cast<std::size_t>(world_)};
    rank_ = counters_->ranks++;
  }
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board() { ::munmap(counters_, bytes()); }

  /// Ranks are numbered as they arrive.
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int world() const { return world_; }

  void barrier() {
    const int all = ++barriers_ * world_;
    if (++counters_->arrivals == all) futex(FUTEX_WAKE, INT_MAX);
    for (int seen = 0; (seen = counters_->arrivals) < all;) futex(FUTEX_WAIT, seen);
  }

  /// Every rank's text, by rank.
  std::vector<std::string> exchange(const std::string& mine) {
    const auto side = static_cast<std::size_t>(barriers_ % 2);
    Text& text = slots_[static_cast<std::size_t>(rank_)][side];
    text.at(mine.copy(text.data(), text.size())) = '\0';
    barrier();
    std::vector<std::string> all;
    for (const Slot& slot : slots_) all.emplace_back(slot[side].data());
    return all;
  }

 private:
  struct Counters {
    std::atomic<int> ranks;
    std::atomic<int> arrivals;
  };
  using Text = std::array<char, 1024>;
  using Slot = std::array<Text, 2>;  // A rank can be one exchange ahead of a reader.

  [[nodiscard]] std::size_t bytes() const {
    return sizeof(Counters) + static_cast<std::size_t>(world_) * sizeof(Slot);
  }

  void futex(int operation, int value) {
    ::syscall(SYS_futex, &counters_->arrivals, operation, value, nullptr);
  }

  int world_;
  int rank_ = 0;
  int barriers_ = 0;
  Counters* counters_ = nullptr;
  std::span<Slot> slots_;
};

}  // namespace jobs
