#pragma once

// A board as it lies in shared memory. Only its owner writes to it, but for the sleepers.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/shared_memory.hpp"
#include "collectives/signature.hpp"

namespace uvcoll::detail {

/// A round of a group's collectives, which all ranks of a node number alike.
struct Step {
  static constexpr std::uint32_t cell_count = 64;

  /// An owning call may exchange lengths first, so each call has two runs. One of up to three
  /// rounds shares no cell with the next twenty calls.
  static Step first_of(std::uint64_t sequence, bool is_payload) noexcept {
    const std::uint64_t cell = (3 * sequence) + (is_payload ? 0 : cell_count / 2);
    return {(2 * sequence) + (is_payload ? 1 : 0), 0,
            static_cast<std::uint32_t>(cell % cell_count)};
  }

  [[nodiscard]] Step next() const noexcept { return {run, round + 1, (cell + 1) % cell_count}; }
  [[nodiscard]] std::uint64_t sequence() const noexcept { return run / 2; }

  friend bool operator<(const Step& a, const Step& b) noexcept {
    return a.run != b.run ? a.run < b.run : a.round < b.round;
  }
  friend bool operator==(const Step& a, const Step& b) noexcept {
    return a.run == b.run && a.round == b.round;
  }

  std::uint64_t run = 0;
  std::uint32_t round = 0;  // Counted over all stages.
  std::uint32_t cell = 0;   // Where on each board its post is.
};

/// Where a post's payload is.
enum class PostForm : std::uint8_t {
  in_cell,
  copied,     // In a block of the poster's staging memory.
  addressed,  // The same, for one reader.
  given,      // The same, and that reader is to keep the block.
  lent,       // In the poster's own buffer.
  table,      // In staging memory, with a row for each reader.
};

struct TableRow {
  SharedMemory::Address address;
  std::uint64_t count : 63;  // For the signature, if that is a matter between each pair of ranks.
  std::uint64_t lent : 1;
};

/// One post, in the one cache line that a tiny call costs its reader.
struct alignas(64) BoardCell {
  std::atomic<std::uint64_t> run;  // Zero while the rest is being written.
  std::atomic<std::uint32_t> round;
  PostForm form;
  std::array<std::byte, sizeof(Signature) - sizeof(Signature::sequence)> signature;
  std::array<std::byte, 24> payload;  // Or its address.
};

struct BoardLayout {
  static constexpr std::size_t most_ranks = 4096;
  /// Processors fetch lines in pairs, so what different ranks write stays this far apart.
  static constexpr std::size_t apart = 128;

  /// The owner has read all that it needs of earlier steps. The upper half is the run's lower one.
  alignas(apart) std::atomic<std::uint64_t> reached;
  /// Grows when the group has closed, and the memory goes to another.
  std::atomic<std::uint64_t> generation;

  alignas(apart) std::atomic<std::uint32_t> has_sleepers;
  std::array<std::atomic<std::uint64_t>, most_ranks / 64> sleepers;  // A bit for each of the node.

  alignas(apart) std::array<BoardCell, Step::cell_count> cells;
};

static_assert(sizeof(BoardCell) == 64 && sizeof(BoardLayout) <= SharedMemory::home_bytes);

/// What a rank tells the others of a new group about its board.
struct BoardAddress {
  SharedMemory::Address address = 0;
  std::uint64_t generation = 0;
};

}  // namespace uvcoll::detail
