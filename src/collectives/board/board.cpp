#include "collectives/board/board.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <uvcoll/detail/codec.hpp>

#include "base/prefetch.hpp"
#include "collectives/board/boards.hpp"

namespace uvcoll::detail {
namespace {

/// How far a rank may run ahead of its readers.
constexpr std::size_t most_staged_bytes = 640 * KiB;

constexpr std::size_t whole_cache_lines(std::size_t bytes) { return (bytes + 63) / 64 * 64; }

std::uint64_t bit_of(Step step) { return std::uint64_t{1} << BoardLayout::cell_of(step); }

std::uint64_t word_of(Step step) { return (step.run << 32U) | step.round; }

/// Ranks are never billions of calls apart.
Step step_near(Step near, std::uint64_t word) {
  const auto ahead = static_cast<std::int32_t>((word >> 32U) - near.run);
  return {near.run + static_cast<std::uint64_t>(std::int64_t{ahead}),
          static_cast<std::uint32_t>(word)};
}

}  // namespace

Board::Board(Boards& boards, Node node, int rank, std::span<const Member> members)
    : boards_(boards), memory_(boards.memory()), node_(node), rank_(rank) {
  peers_.reserve(members.size());
  for (const auto& [board, job_rank] : members) {
    Reader::require(board.address % alignof(BoardLayout) == 0);
    auto* layout = reinterpret_cast<BoardLayout*>(memory_.at(board.address, sizeof(BoardLayout)));
    peers_.push_back({layout, board.generation, job_rank, {}});
  }
  own_ = peer_at(rank).layout;
  address_ = members[static_cast<std::size_t>(rank - node.first)].board;
  peer_at(rank).reached.run = std::numeric_limits<std::uint64_t>::max();
}

// Posting.

bool Board::post(Step step, const Signature& header, Node readers, Bytes body, bool may_lend) {
  Post post{step, readers, {}};
  if (body.size() <= sizeof(Cell::payload)) {
    if (!make_room(step, 0)) return false;
    publish(post, header, Form::in_cell, body);
  } else if (const auto loan = may_lend && body.size() >= memory_.least_loan
                                   ? memory_.address_of(body)
                                   : std::nullopt) {
    if (!make_room(step, 0)) return false;
    post.lent = true;
    publish(post, header, Form::lent, bytes_of(*loan));
  } else {
    if (!make_room(step, body.size())) return false;
    post.block = boards_.take_block(*this, body.size());
    copy_bytes(post.block.data, body);
    publish(post, header, Form::copied, bytes_of(post.block.address));
  }
  return true;
}

bool Board::post(Step step, const Signature& call, std::span<const Outgoing> parts, bool may_lend) {
  Post post{step, {node_.end, node_.first}, {}};
  std::size_t total = 0;
  for (const Outgoing& part : parts) {
    post.readers = {std::min(post.readers.first, part.reader),
                    std::max(post.readers.end, part.reader + 1)};
    total += part.body.size();
  }
  // They are all parts of one buffer.
  const auto longest =
      std::ranges::max_element(parts, {}, [](const Outgoing& part) { return part.body.size(); });
  const auto loan =
      may_lend && total >= memory_.least_loan ? memory_.address_of(longest->body) : std::nullopt;
  const auto rows = static_cast<std::size_t>(post.readers.end - node_.first);
  std::size_t used = rows * sizeof(TableRow);
  if (total >= KiB) used = whole_cache_lines(used);
  const std::size_t bytes = used + (loan ? 0 : total);
  if (!make_room(step, bytes)) return false;

  post.lent = loan.has_value();
  post.block = boards_.take_block(*this, bytes);
  auto* table = reinterpret_cast<TableRow*>(post.block.data);
  for (const auto& [reader, body, count] : parts) {
    const auto distance = static_cast<std::uint64_t>(body.data() - longest->body.data());
    table[reader - node_.first] = {loan ? *loan + distance : post.block.address + used,
                                   count & (UINT64_MAX >> 1U), post.lent};
    if (loan) continue;
    copy_bytes(post.block.data + used, body);
    used += body.size();
  }
  publish(post, call, Form::table, bytes_of(post.block.address));
  return true;
}

bool Board::make_room(Step step, std::size_t bytes) {
  release(Look::at_known);
  if (has_room(step, bytes)) return true;
  release(Look::afresh);
  return has_room(step, bytes);
}

bool Board::has_room(Step step, std::size_t bytes) const {
  return (cells_in_use_ & bit_of(step)) == 0 &&
         (count_ < 2 || staged_bytes_ + bytes <= most_staged_bytes);
}

void Board::publish(const Post& post, const Signature& header, Form form, Bytes payload) {
  Cell& cell = own_->cells[BoardLayout::cell_of(post.step)];
  // A rank in another call may be looking at the old post, which was never meant for it.
  cell.run.store(0, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_release);
  std::atomic_ref(cell.round).store(post.step.round, std::memory_order_relaxed);
  cell.form = form;
  std::memcpy(cell.signature.data(), &header.count, cell.signature.size());
  copy_few_bytes<16>(cell.payload.data(), payload);
  cell.run.store(post.step.run, std::memory_order_release);

  posts_[(oldest_ + count_++) % posts_.size()] = post;
  cells_in_use_ |= bit_of(post.step);
  staged_bytes_ += post.block.size();
  lent_ += post.lent ? 1 : 0;
  has_news_ = true;
}

void Board::release(Look look) {
  for (; count_ != 0; --count_, oldest_ = (oldest_ + 1) % posts_.size()) {
    Post& post = posts_[oldest_];
    for (Node& readers = post.readers; readers.size() != 0; ++readers.first) {
      if (!has_passed(readers.first, post.step, look)) return;
    }
    cells_in_use_ &= ~bit_of(post.step);
    lent_ -= post.lent ? 1 : 0;
    if (post.block.data == nullptr) continue;
    staged_bytes_ -= post.block.size();
    boards_.give_back(post.block);
  }
}

bool Board::has_passed(int rank, Step step, Look look) {
  Peer& peer = peer_at(rank);
  if (peer.reached > step) return true;
  if (look == Look::at_known) return false;
  const std::uint64_t word = peer.layout->reached.load(std::memory_order_acquire);
  if (peer.layout->generation.load(std::memory_order_acquire) != peer.generation) return true;
  peer.reached = std::max(peer.reached, step_near(step, word));
  return peer.reached > step;
}

// Reading.

bool Board::has_posted(int peer, Step step) const {
  Cell& cell = peer_at(peer).layout->cells[BoardLayout::cell_of(step)];
  return std::atomic_ref(cell.round).load(std::memory_order_acquire) == step.round &&
         cell.run.load(std::memory_order_acquire) == step.run;
}

Board::Incoming Board::read(int peer, Step step, const Signature& expected, std::size_t bytes,
                            Signature& other) {
  using enum Incoming::State;
  if (!has_posted(peer, step)) return {};
  Peer& poster = peer_at(peer);
  const Cell& cell = poster.layout->cells[BoardLayout::cell_of(step)];
  Signature header;
  header.sequence = step.sequence();
  std::memcpy(&header.count, cell.signature.data(), cell.signature.size());
  const Form form = cell.form;
  std::atomic_thread_fence(std::memory_order_acquire);
  if (!has_posted(peer, step)) return {};

  const bool counts_by_reader = form == Form::table && header.count == Signature::pairwise_count;
  if (counts_by_reader) header.count = expected.count;
  if (header != expected) {
    other = header;
    if (counts_by_reader) other.count = Signature::pairwise_count;
    return {differs};
  }
  poster.reached = std::max(poster.reached, step);
  if (form == Form::in_cell) {
    Reader::require(bytes <= cell.payload.size());
    return {ready, false, cell.payload.data()};
  }
  const auto address = load<SharedMemory::Address>(cell.payload.data());
  if (form != Form::table) return {ready, form == Form::lent, memory_.at(address, bytes)};

  const auto row = static_cast<std::size_t>(rank_ - node_.first) * sizeof(TableRow);
  const auto part = load<TableRow>(memory_.at(address + row, sizeof(TableRow)));
  if (counts_by_reader && part.count != expected.count) {
    other = header;
    other.count = part.count;
    return {differs};
  }
  return {ready, part.lent != 0, bytes == 0 ? nullptr : memory_.at(part.address, bytes)};
}

bool Board::has_withdrawn(int peer) const { return memory_.has_withdrawn(peer_at(peer).job_rank); }

// Sleeping and waking. A sleeper sets its flag and then reads `reached`; the owner writes that and
// then reads the flag. All four are sequentially consistent, so at least one sees the other.

void Board::announce_news(Step next) {
  const bool ends_run = next.run != reached_.run && next.round == 0;
  reached_ = next;
  has_news_ = false;
  own_->reached.store(word_of(next));
  if (own_->has_sleepers.load() != 0) wake_sleepers();
  // Taken back from the readers' caches now, and not while the next call waits for it.
  if (ends_run) prefetch_for_writing(&own_->cells[BoardLayout::cell_of({next.run | 1U, 0})]);
}

void Board::wake_sleepers() {
  own_->has_sleepers.store(0);
  for (std::size_t first = 0; first < peers_.size(); first += 64) {
    std::atomic<std::uint64_t>& word = own_->sleepers[first / 64];
    for (std::uint64_t bits = word.exchange(0); bits != 0; bits &= bits - 1) {
      const std::size_t index = first + static_cast<std::size_t>(std::countr_zero(bits));
      if (index < peers_.size()) memory_.wake(peers_[index].job_rank);
    }
  }
}

void Board::ask_for_news(int peer) {
  BoardLayout& layout = *peer_at(peer).layout;
  const auto index = static_cast<std::size_t>(rank_ - node_.first);
  layout.sleepers[index / 64].fetch_or(std::uint64_t{1} << (index % 64));
  layout.has_sleepers.store(1);
  (void)layout.reached.load();
}

void Board::retire() {
  retired_ = true;
  boards_.list(*this);
}

}  // namespace uvcoll::detail
