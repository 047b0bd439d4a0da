#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collectives/board/board.hpp"

namespace uvcoll::detail {

/// A rank's boards, and the shared memory that they take turns in. It touches that memory only
/// when it is asked for something, so it may outlive it.
class Boards {
 public:
  explicit Boards(SharedMemory& memory) : memory_(memory), staging_(memory) {}

  [[nodiscard]] SharedMemory& memory() const noexcept { return memory_; }

  /// A blank board, for a group whose members are not known yet.
  BoardAddress reserve();
  /// For one that is not needed after all.
  void give_back(BoardAddress blank) { blank_.push_back(blank); }
  /// It stays until it has been retired.
  Board& open(Node node, int rank, std::span<const Board::Member> members);

 private:
  friend Board;

  Staging::Block take_block(Board& taker, std::size_t bytes) {
    // Looking for blocks that are free again costs cache misses, and a little more memory none.
    if (!staging_.has_spare(bytes) && staging_.reserved_bytes() + bytes > 256 * KiB) reclaim();
    list(taker);
    return staging_.take(bytes);
  }

  void list(Board& board) {
    if (!std::exchange(board.listed_, true)) holders_.push_back(&board);
  }

  void reclaim();

  SharedMemory& memory_;
  Staging staging_;
  std::unordered_map<const Board*, std::unique_ptr<Board>> open_;
  std::vector<Board*> holders_;  // Those that may hold blocks, or have been retired.
  std::vector<BoardAddress> blank_;
};

}  // namespace uvcoll::detail
