#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.hpp"

namespace uvcoll::detail {

/// The memory that a job's ranks on one host share, as one of them sees it. No call ever waits.
/// Ranks are numbered as in the whole job.
class SharedMemory {
 public:
  /// A place in it, which is the same number for every rank.
  using Address = std::uint64_t;

  /// What each rank has from the start, at `home_of`.
  static constexpr std::size_t home_bytes = 5 * KiB;

  /// What the host is like. All its ranks see the same.
  struct Traits {
    std::size_t least_loan = 0;  // Less is quicker to copy than to read in place.
    bool crowded = false;        // Its ranks outnumber its cores.
    bool long_slices = false;    // Its processor gains more by fewer stages than by a warm cache.
  };

  [[nodiscard]] virtual Traits traits() const = 0;
  [[nodiscard]] virtual Address home_of(int rank) const = 0;
  /// Zeroed pages that are this rank's until the job ends. Throws if memory has run out.
  virtual Address reserve(std::size_t bytes) = 0;
  /// Throws unless all of `bytes` are there.
  virtual std::byte* at(Address address, std::size_t bytes) = 0;

  /// Where a buffer of the application's lies, if it is in this memory.
  [[nodiscard]] virtual std::optional<Address> address_of(Bytes buffer) const = 0;
  /// Whether `rank` has given up its calls, so that what was just read from its buffers may have
  /// been overwritten.
  [[nodiscard]] virtual bool has_withdrawn(int rank) const = 0;

  /// Wakes `rank`, if it sleeps.
  virtual void wake(int rank) = 0;

 protected:
  ~SharedMemory() = default;
};

}  // namespace uvcoll::detail
