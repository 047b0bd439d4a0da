#include "collectives/board/boards.hpp"

namespace uvcoll::detail {

BoardAddress Boards::reserve() {
  if (blank_.empty()) reclaim();
  if (blank_.empty()) {
    constexpr std::size_t at_once = 4;
    const SharedMemory::Address first = memory_.reserve(at_once * sizeof(BoardLayout));
    for (std::size_t i = 0; i != at_once; ++i) give_back({first + (i * sizeof(BoardLayout)), 0});
  }
  const BoardAddress blank = blank_.back();
  blank_.pop_back();
  return blank;
}

Board& Boards::open(Node node, int rank, std::span<const Board::Member> members) {
  auto board = std::make_unique<Board>(*this, node, rank, members);
  Board& opened = *board;
  open_.emplace(&opened, std::move(board));
  return opened;
}

void Boards::reclaim() {
  std::erase_if(holders_, [this](Board* board) {
    board->release(Board::Look::afresh);
    if (board->count_ != 0) return false;
    board->listed_ = false;
    if (!board->retired_) return true;
    // A peer that still wonders how far this rank has come sees the new generation first.
    BoardLayout& layout = *board->own_;
    const BoardAddress blank{board->address_.address, board->address_.generation + 1};
    layout.generation.store(blank.generation, std::memory_order_release);
    layout.reached.store(0, std::memory_order_release);
    for (BoardCell& cell : layout.cells) cell.run.store(0, std::memory_order_relaxed);
    give_back(blank);
    open_.erase(board);
    return true;
  });
}

}  // namespace uvcoll::detail
