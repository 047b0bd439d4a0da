#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <optional>

#include "base/mapping.hpp"
#include "base/shared_memory.hpp"

namespace uvcoll::detail {

/// A smaller buffer is quicker to copy than to read in place.
inline constexpr std::size_t least_shared_bytes = 4 * KiB;

/// The one file in memory that a job's ranks on a host share. It is huge and almost all hole: each
/// rank takes ranges of it for itself, and others map the parts that they have to read.
class HostFile {
 public:
  using Address = SharedMemory::Address;

  /// A memfd, which needs no room in /dev/shm and leaves nothing behind. Its first `fixed_bytes`
  /// are there from the start. Empty where the system refuses one.
  static Descriptor create(std::size_t fixed_bytes);

  HostFile(SharedDescriptor file, std::size_t fixed_bytes);

  [[nodiscard]] std::byte* fixed_part() const noexcept { return starts_[0] + header_bytes; }
  [[nodiscard]] static Address fixed_address(std::size_t offset) { return header_bytes + offset; }

  /// Throws unless the range is one that a rank could have taken. For one thread at a time.
  std::byte* at(Address address, std::size_t bytes) {
    if (address < first_window && bytes <= first_window - address) return starts_[0] + address;
    return in_later_window(address, bytes);
  }

  // These may be called from any thread.

  /// Whether the application's buffers may lie in it. Not if they could use up the file, or the
  /// address space of a rank that maps them.
  [[nodiscard]] bool takes_buffers() const noexcept;
  /// Whole pages, which are still hole. Nothing if the file is used up.
  std::optional<Address> take_range(std::size_t bytes);
  /// Gives a range its pages now, so that a lack of memory is a refusal and not a SIGBUS later.
  [[nodiscard]] bool commit(Address address, std::size_t bytes) const;
  [[nodiscard]] const Descriptor& descriptor() const noexcept { return *file_; }

  /// Notes that the application has buffers in `bytes`, which map `address`. Calls must not
  /// overlap, and there is room for few: each arena should be as large as all before it.
  void add_arena(Bytes bytes, Address address);
  [[nodiscard]] std::optional<Address> address_of(Bytes buffer) const;

 private:
  struct alignas(128) Header {
    std::atomic<std::uint64_t> taken;
    alignas(64) std::atomic<bool> lacks_address_space;
  };

  static constexpr std::size_t header_bytes = sizeof(Header);
  /// Each later window is as large as all before it, and no range lies in two.
  static constexpr std::size_t first_window = 32 * MiB;
  static constexpr std::size_t most_windows = 22;

  struct Arena {
    Bytes bytes;
    Address address;
  };

  [[nodiscard]] Header& header() const noexcept { return *reinterpret_cast<Header*>(starts_[0]); }
  std::byte* in_later_window(Address address, std::size_t bytes);
  void map_window(std::size_t index);

  SharedDescriptor file_;
  std::size_t size_ = 0;
  std::size_t fixed_end_;
  std::array<std::byte*, most_windows> starts_{};
  std::array<std::optional<Mapping>, most_windows> windows_;
  std::array<Arena, 2 * most_windows> arenas_{};
  std::atomic<std::size_t> arena_count_ = 0;
};

std::size_t whole_pages(std::size_t bytes);

}  // namespace uvcoll::detail
