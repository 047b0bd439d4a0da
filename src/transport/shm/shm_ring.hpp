#pragma once

// A link through memory that two processes share.
//
// The writer fills a ring of cells, one cache line each. A cell has a word that publishes it and a
// few bytes of its own, so a tiny call costs the reader one cache miss. A cell may also announce a
// piece of the bulk ring, which follows the cells.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "transport/link.hpp"

namespace uvcoll::detail {

struct ShmRingHeader {
  static constexpr std::size_t cell_count = 256;
  /// Processors fetch lines in pairs, so what different sides write stays this far apart.
  static constexpr std::size_t apart = 128;

  struct alignas(64) Cell {
    std::atomic<std::uint64_t> word;
    std::array<std::byte, 56> bytes;
  };

  alignas(apart) std::atomic<std::uint64_t> cells_read;
  std::atomic<std::uint64_t> bulk_read;
  alignas(apart) std::atomic<std::uint32_t> reader_asleep;
  alignas(apart) std::atomic<std::uint32_t> writer_asleep;
  alignas(4096) std::array<Cell, cell_count> cells;
};

/// Wakes the other side.
using Doorbell = std::function<void()>;

/// Whether `size` bytes make a ring: its header, then a power of two of at least a page.
bool is_ring_size(std::size_t size);

class ShmRingWriter : public LinkWriter {
 public:
  /// `memory` starts out zeroed, and outlives this.
  ShmRingWriter(MutableBytes memory, Doorbell doorbell);

  std::size_t write(Bytes head, Bytes body, ZeroCopy zero_copy) final;
  void prefetch() const final;
  void arm(WaitFor what, Interests& interests) final;

 private:
  std::size_t write_pieces(Bytes head, Bytes body);
  ShmRingHeader::Cell& next_cell() {
    return header_->cells[cells_written_ % ShmRingHeader::cell_count];
  }
  bool has_free_cell();
  std::size_t bulk_room(std::size_t wanted);
  void publish(std::size_t own_bytes, std::size_t bulk_bytes);

  ShmRingHeader* header_;
  MutableBytes bulk_;
  Doorbell doorbell_;
  std::uint64_t cells_written_ = 0;
  std::uint64_t bulk_written_ = 0;
  // What the reader last said. Asking again costs a cache miss, so it waits until needed.
  std::uint64_t cells_read_ = 0;
  std::uint64_t bulk_read_ = 0;
};

class ShmRingReader : public LinkReader {
 public:
  ShmRingReader(MutableBytes memory, Doorbell doorbell);

  Bytes peek(std::size_t most) final;
  void consume(std::size_t count) final;
  std::size_t read(MutableBytes into) final;
  void prefetch() const final;
  void arm(Interests& interests) final;

 private:
  struct Position {
    std::uint64_t cells = 0;
    std::uint64_t bulk = 0;
  };

  [[nodiscard]] bool has_read_since(Position earlier, std::size_t part_of_lap) const;
  void pass(std::size_t count);
  void open_cell();
  void finish_cell();

  ShmRingHeader* header_;
  MutableBytes bulk_;
  Doorbell doorbell_;
  MutableBytes unread_;       // Of the open cell.
  MutableBytes unread_next_;  // Its bulk piece, while `unread_` is its own bytes.
  Position read_;
  Position reported_;
  Position woken_at_;
};

}  // namespace uvcoll::detail
