#include "collectives/board/board.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "base/cache.hpp"
#include "collectives/board/boards.hpp"

namespace uvcoll::detail {
namespace {

/// How far a rank may run ahead of its readers.
constexpr std::size_t most_staged_bytes = 640 * KiB;

constexpr std::size_t whole_cache_lines(std::size_t bytes) { return (bytes + 63) / 64 * 64; }

std::uint64_t bit_of(Step step) { return std::uint64_t{1} << step.cell; }

bool has_signature(const BoardCell& cell, const Signature& signature) {
  return std::memcmp(cell.signature.data(), &signature.count, cell.signature.size()) == 0;
}

std::uint64_t word_of(Step step) { return (step.run << 32U) | step.round; }

/// Ranks are never billions of calls apart.
Step step_near(Step near, std::uint64_t word) {
  const auto ahead = static_cast<std::int32_t>((word >> 32U) - near.run);
  return {near.run + static_cast<std::uint64_t>(std::int64_t{ahead}),
          static_cast<std::uint32_t>(word)};
}

}  // namespace

Board::Board(Boards& boards, Node node, int rank, std::span<const Member> members)
    : boards_(boards),
      memory_(boards.memory()),
      traits_(memory_.traits()),
      staging_(boards.staging_),
      node_(node),
      rank_(rank) {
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

bool Board::post(Step step, const Signature& header, Node readers, Bytes body,
                 std::size_t least_loan) {
  if (body.size() > sizeof(BoardCell::payload)) {
    return post_elsewhere(step, header, readers, body, least_loan);
  }
  if ((cells_in_use_ & bit_of(step)) != 0 && !make_room(step, 0)) return false;
  publish(step, header, readers, PostForm::in_cell, body);
  release(Look::at_known);  // Now, while the post is on its way.
  return true;
}

[[gnu::noinline]] bool Board::post_elsewhere(Step step, const Signature& header, Node readers,
                                             Bytes body, std::size_t least_loan) {
  const auto loan = prepared_.data == nullptr ? loan_of(body, least_loan) : std::nullopt;
  if (!make_room(step, loan ? 0 : body.size())) return false;
  if (loan) {
    hold(publish(step, header, readers, PostForm::lent, bytes_of(*loan)), {}, true);
    return true;
  }
  const bool several = are_several(readers);
  if (prepared_.data == nullptr) {
    std::byte* const staged = take_block(body.size());
    several ? copy_over_read(staged, body) : copy_bytes(staged, body);
  }
  const Staging::Block block = std::exchange(prepared_, {});
  const bool gives = node_.size() == 2 && staging_.give_away(block);
  const std::array<std::uint64_t, 2> place{block.address, block.kind};
  const PostForm kept = several ? PostForm::copied : PostForm::addressed;
  Post& post = publish(step, header, readers, gives ? PostForm::given : kept, bytes_of(place));
  if (!gives) hold(post, block, false);
  return true;
}

bool Board::post(Step step, const Signature& call, std::span<const Outgoing> parts,
                 std::size_t least_loan) {
  Node readers{node_.end, node_.first};
  std::size_t total = 0;
  for (const Outgoing& part : parts) {
    readers = {std::min(readers.first, part.reader), std::max(readers.end, part.reader + 1)};
    total += part.body.size();
  }
  // They are all parts of one buffer.
  const auto longest =
      std::ranges::max_element(parts, {}, [](const Outgoing& part) { return part.body.size(); });
  const auto loan = total >= least_loan ? memory_.address_of(longest->body) : std::nullopt;
  const auto rows = static_cast<std::size_t>(readers.end - node_.first);
  std::size_t used = rows * sizeof(TableRow);
  if (total >= KiB) used = whole_cache_lines(used);
  const std::size_t bytes = used + (loan ? 0 : total);
  if (!make_room(step, bytes)) return false;

  const Staging::Block block = boards_.take_block(*this, bytes);
  auto* table = reinterpret_cast<TableRow*>(block.data);
  for (const auto& [reader, body, count] : parts) {
    const auto distance = static_cast<std::uint64_t>(body.data() - longest->body.data());
    table[reader - node_.first] = {loan ? *loan + distance : block.address + used,
                                   count & (UINT64_MAX >> 1U), loan.has_value()};
    if (loan) continue;
    copy_bytes(block.data + used, body);
    used += body.size();
  }
  hold(publish(step, call, readers, PostForm::table, bytes_of(block.address)), block,
       loan.has_value());
  return true;
}

std::byte* Board::prepare(Node readers, Bytes body, std::size_t least_loan) {
  if (body.size() <= sizeof(BoardCell::payload) || loan_of(body, least_loan)) return nullptr;
  if (are_several(readers) && is_slow_to_overwrite(body.size())) return nullptr;
  return take_block(body.size());
}

std::optional<SharedMemory::Address> Board::loan_of(Bytes body, std::size_t least_loan) const {
  return body.size() >= least_loan ? memory_.address_of(body) : std::nullopt;
}

std::byte* Board::take_block(std::size_t bytes) {
  accept_gift();
  prepared_ = boards_.take_block(*this, bytes);
  return prepared_.data;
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

Board::Post& Board::publish(Step step, const Signature& header, Node readers, PostForm form,
                            Bytes payload) {
  BoardCell& cell = own_->cells[step.cell];
  // A rank in another call may be looking at the old post, which was never meant for it.
  cell.run.store(0, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_release);
  cell.round.store(step.round, std::memory_order_release);
  cell.form = form;
  std::memcpy(cell.signature.data(), &header.count, cell.signature.size());
  copy_few_bytes<16>(cell.payload.data(), payload);
  cell.run.store(step.run, std::memory_order_release);

  cells_in_use_ |= bit_of(step);
  has_news_ = true;
  Post& post = posts_[(oldest_ + count_++) % posts_.size()];
  post.step = step;
  post.readers = readers;
  return post;
}

void Board::hold(Post& post, const Staging::Block& block, bool lent) {
  post.block = block;
  post.lent = lent;
  staged_bytes_ += block.size();
  lent_ += lent ? 1 : 0;
}

void Board::release(Look look) {
  for (; count_ != 0; --count_, oldest_ = (oldest_ + 1) % posts_.size()) {
    Post& post = posts_[oldest_];
    for (Node& readers = post.readers; readers.size() != 0; ++readers.first) {
      if (!has_passed(readers.first, post.step, look)) return;
    }
    cells_in_use_ &= ~bit_of(post.step);
    if (std::exchange(post.lent, false)) --lent_;
    if (post.block.data == nullptr) continue;
    staged_bytes_ -= post.block.size();
    staging_.give_back(std::exchange(post.block, {}));
  }
}

bool Board::has_passed(int rank, Step step, Look look) {
  Peer& peer = peer_at(rank);
  if (step < peer.reached) return true;
  if (look == Look::at_known) return false;
  const std::uint64_t word = peer.layout->reached.load(std::memory_order_acquire);
  if (peer.layout->generation.load(std::memory_order_acquire) != peer.generation) return true;
  peer.reached = std::max(peer.reached, step_near(step, word));
  return step < peer.reached;
}

// Reading.

Board::Incoming Board::read(int peer, Step step, const Signature& expected, std::size_t bytes) {
  BoardCell& cell = cell_of(peer, step);
  if (cell.form != PostForm::in_cell) return read_elsewhere(peer, step, expected, bytes);
  const bool matches = has_signature(cell, expected) && bytes <= cell.payload.size();
  std::atomic_thread_fence(std::memory_order_acquire);
  if (!matches || !has_posted(peer, step)) return {};
  peer_at(peer).reached = std::max(peer_at(peer).reached, step);
  return {cell.payload.data(), true};
}

[[gnu::noinline]] Board::Incoming Board::read_elsewhere(int peer, Step step,
                                                        const Signature& expected,
                                                        std::size_t bytes) {
  if (header_of(peer, step, expected) != expected) return {};
  peer_at(peer).reached = std::max(peer_at(peer).reached, step);
  const BoardCell& cell = cell_of(peer, step);
  if (cell.form == PostForm::table) {
    const TableRow row = own_row_of(cell);
    return {bytes == 0 ? nullptr : memory_.at(row.address, bytes), true, row.lent != 0,
            row.lent == 0};
  }
  const auto [address, kind] = load<std::array<std::uint64_t, 2>>(cell.payload.data());
  if (cell.form != PostForm::given)
    return {memory_.at(address, bytes), true, cell.form == PostForm::lent,
            cell.form == PostForm::addressed};
  if (gift_step_ != step) {
    Reader::require(kind < Staging::kinds && bytes <= Staging::size_of(kind));
    accept_gift();
    gift_ = {memory_.at(address, Staging::size_of(kind)), address, static_cast<std::uint8_t>(kind)};
    gift_step_ = step;
  }
  return {gift_.data, true};
}

std::optional<Signature> Board::header_of(int peer, Step step, const Signature& expected) {
  const BoardCell& cell = cell_of(peer, step);
  Signature header;
  header.sequence = step.sequence();
  std::memcpy(&header.count, cell.signature.data(), cell.signature.size());
  const PostForm form = cell.form;
  std::atomic_thread_fence(std::memory_order_acquire);
  if (!has_posted(peer, step)) return std::nullopt;
  if (form != PostForm::table || header.count != Signature::pairwise_count) return header;

  // The table has a row for this rank only if all else is alike.
  Signature alike = expected;
  alike.count = header.count;
  if (header == alike) header.count = own_row_of(cell).count;
  return header;
}

TableRow Board::own_row_of(const BoardCell& cell) {
  const auto table = load<SharedMemory::Address>(cell.payload.data());
  const auto index = static_cast<std::size_t>(rank_ - node_.first);
  return load<TableRow>(memory_.at(table + (index * sizeof(TableRow)), sizeof(TableRow)));
}

void Board::accept_gift() {
  if (gift_.data != nullptr) staging_.accept(std::exchange(gift_, {}));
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
  if (!ends_run) return;
  accept_gift();
  // Taken back from the readers' caches now, and not while the next call waits for it.
  prefetch_for_writing(&own_->cells[Step::first_of(next.sequence(), true).cell]);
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
