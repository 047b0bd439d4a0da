#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/futex.hpp"
#include "base/shared_memory.hpp"
#include "transport/shm/datagram_bell.hpp"
#include "transport/shm/host_file.hpp"

namespace uvcoll::detail {

/// Who of a rank is to be woken when a peer has news for it.
enum class Sleeper : std::uint8_t { nobody, loop, waiter };

/// A rank's side of its host's file: the memory, and how the ranks there wake each other. A waiting
/// thread sleeps on a futex in it, and a loop on a datagram socket, so neither needs a connection.
class HostMemory final : public SharedMemory {
 public:
  /// The file for a host with this many ranks. Empty for one rank, and where it is refused.
  static Descriptor create(std::size_t ranks);

  /// `ranks` are this host's, in order. Its traits, such as `crowded`, are for the first to say.
  HostMemory(SharedDescriptor file, const std::vector<int>& ranks, int rank, bool crowded);

  [[nodiscard]] Traits traits() const override { return traits_; }
  [[nodiscard]] Address home_of(int rank) const override;
  Address reserve(std::size_t bytes) override;
  std::byte* at(Address address, std::size_t bytes) override { return file_->at(address, bytes); }
  [[nodiscard]] std::optional<Address> address_of(Bytes buffer) const override {
    return file_->address_of(buffer);
  }
  [[nodiscard]] bool has_withdrawn(int rank) const override;
  void wake(int rank) override;

  [[nodiscard]] const std::shared_ptr<HostFile>& file() const noexcept { return file_; }

  /// Takes back all that this rank has lent, for good.
  void withdraw() noexcept {
    own_.withdrawn.store(1);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Before any write to those buffers.
  }

  /// Has the next `wake` go to `sleeper`. A waiter that sleeps already is the better one to wake.
  void expect_wake(Sleeper sleeper);
  /// What a waiter sleeps on. Take it before `expect_wake`.
  [[nodiscard]] SharedFutex futex() const;
  /// What a loop sleeps on.
  [[nodiscard]] const SharedDescriptor& doorbell() const noexcept { return doorbell_.socket(); }
  void answer_doorbell() const { doorbell_.drain(); }

  /// Tells the others which core this thread is on.
  void note_core();
  /// Whether `rank` last noted another.
  [[nodiscard]] bool runs_elsewhere(int rank) const;

 private:
  /// What the others need to know of a rank.
  struct alignas(128) Presence {
    std::atomic<Sleeper> sleeper;
    std::atomic<std::uint32_t> wake_ups;
    std::atomic<DatagramBell::Name> doorbell;
    alignas(64) std::atomic<std::uint32_t> withdrawn;
    // The host's traits, in its first rank's. Zero until they are known.
    std::atomic<std::uint8_t> crowded;
    std::atomic<std::uint8_t> long_slices;
    std::atomic<int> core;  // One more than its number.
  };

  static std::size_t fixed_bytes(std::size_t ranks) {
    return ranks * (sizeof(Presence) + home_bytes);
  }
  [[nodiscard]] std::size_t place_of(int rank) const {
    return places_[static_cast<std::size_t>(rank)];
  }
  [[nodiscard]] Presence& presence_of(int rank) const {
    return reinterpret_cast<Presence*>(file_->fixed_part())[place_of(rank)];
  }

  std::shared_ptr<HostFile> file_;
  std::size_t ranks_;
  std::vector<std::uint16_t> places_;  // By rank of the job.
  Presence& own_;
  DatagramBell doorbell_;
  Traits traits_;
};

}  // namespace uvcoll::detail
