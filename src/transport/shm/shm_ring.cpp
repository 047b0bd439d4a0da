#include "transport/shm/shm_ring.hpp"

#include <algorithm>
#include <bit>
#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "base/cache.hpp"

namespace uvcoll::detail {
namespace {

using Cell = ShmRingHeader::Cell;

constexpr std::size_t cell_count = ShmRingHeader::cell_count;
constexpr std::size_t cell_bytes = sizeof(Cell::bytes);
/// The reader can start on one piece while the writer copies the next.
constexpr std::size_t piece_bytes = 16 * KiB;

/// A cell's word. The stamp tells this lap of the ring from the one before.
struct Word {
  std::uint32_t stamp;
  std::uint16_t own_bytes;
  std::uint16_t bulk_bytes;
};

static_assert(piece_bytes <= UINT16_MAX);

std::uint32_t stamp_of(std::uint64_t cell_number) {
  return static_cast<std::uint32_t>(cell_number + 1);
}

std::size_t whole_lines(std::size_t bytes) { return (bytes + 63) / 64 * 64; }

/// A sleeper sets its flag and then looks; the other side publishes and then calls this. Both are
/// sequentially consistent, so at least one of them sees the other.
void wake_if(std::atomic<std::uint32_t>& asleep, const Doorbell& doorbell) {
  if (asleep.load() != 0 && asleep.exchange(0) != 0) doorbell();
}

}  // namespace

bool is_ring_size(std::size_t size) {
  return size >= sizeof(ShmRingHeader) + (4 * KiB) &&
         std::has_single_bit(size - sizeof(ShmRingHeader));
}

ShmRingWriter::ShmRingWriter(MutableBytes memory, Doorbell doorbell)
    : header_(reinterpret_cast<ShmRingHeader*>(memory.data())),
      bulk_(memory.subspan(sizeof(ShmRingHeader))),
      doorbell_(std::move(doorbell)) {}

std::size_t ShmRingWriter::write(Bytes head, Bytes body, ZeroCopy /*zero_copy*/) {
  const std::size_t size = head.size() + body.size();
  if (size > cell_bytes) return write_pieces(head, body);
  if (size == 0 || !has_free_cell()) return 0;
  Cell& cell = next_cell();
  copy_few_bytes(cell.bytes.data(), head);
  copy_few_bytes(cell.bytes.data() + head.size(), body);
  publish(size, 0);
  return size;
}

std::size_t ShmRingWriter::write_pieces(Bytes head, Bytes body) {
  // At most one lap, or a reader that keeps up would keep this call from returning.
  body = body.first(std::min(body.size(), bulk_.size()));
  const std::size_t offered = head.size() + body.size();
  while (head.size() + body.size() != 0 && has_free_cell()) {
    const Bytes own = head.first(std::min(head.size(), cell_bytes));
    const Bytes bulk = body.first(own.size() == head.size() ? bulk_room(body.size()) : 0);
    if (own.empty() && bulk.empty()) break;
    // The cell comes last: the reader is polling its line, and would only take it away again.
    copy_bytes(&bulk_[bulk_written_ & (bulk_.size() - 1)], bulk);
    copy_few_bytes(next_cell().bytes.data(), own);
    publish(own.size(), bulk.size());
    head = head.subspan(own.size());
    body = body.subspan(bulk.size());
  }
  return offered - head.size() - body.size();
}

bool ShmRingWriter::has_free_cell() {
  if (cells_written_ - cells_read_ >= cell_count) cells_read_ = header_->cells_read.load();
  return cells_written_ - cells_read_ < cell_count;
}

std::size_t ShmRingWriter::bulk_room(std::size_t wanted) {
  const std::size_t before_wrap = bulk_.size() - (bulk_written_ & (bulk_.size() - 1));
  const std::size_t piece = std::min({wanted, piece_bytes, before_wrap});
  const auto room = [this] { return bulk_.size() - (bulk_written_ - bulk_read_); };
  if (room() < piece) bulk_read_ = header_->bulk_read.load();
  return std::min(piece, room());
}

void ShmRingWriter::publish(std::size_t own_bytes, std::size_t bulk_bytes) {
  next_cell().word.store(std::bit_cast<std::uint64_t>(
      Word{stamp_of(cells_written_), static_cast<std::uint16_t>(own_bytes),
           static_cast<std::uint16_t>(bulk_bytes)}));
  ++cells_written_;
  bulk_written_ += whole_lines(bulk_bytes);
  wake_if(header_->reader_asleep, doorbell_);
  // Taken back from the reader's cache now, and not while the next call waits for it.
  prefetch_for_writing(&next_cell());
}

void ShmRingWriter::prefetch() const {
  prefetch_for_writing(&header_->cells[cells_written_ % cell_count]);
  __builtin_prefetch(&header_->reader_asleep);
}

void ShmRingWriter::arm(WaitFor /*what*/, Interests& /*interests*/) {
  header_->writer_asleep.store(1);
}

ShmRingReader::ShmRingReader(MutableBytes memory, Doorbell doorbell)
    : header_(reinterpret_cast<ShmRingHeader*>(memory.data())),
      bulk_(memory.subspan(sizeof(ShmRingHeader))),
      doorbell_(std::move(doorbell)) {}

Bytes ShmRingReader::peek(std::size_t most) {
  if (unread_.empty()) open_cell();
  return unread_.first(std::min(most, unread_.size()));
}

void ShmRingReader::open_cell() {
  Cell& cell = header_->cells[read_.cells % cell_count];
  const auto word = std::bit_cast<Word>(cell.word.load());
  if (word.stamp != stamp_of(read_.cells)) return;

  const MutableBytes before_wrap = bulk_.subspan(read_.bulk & (bulk_.size() - 1));
  Reader::require(word.own_bytes <= cell_bytes && word.bulk_bytes <= before_wrap.size() &&
                  word.own_bytes + word.bulk_bytes != 0);
  unread_ = MutableBytes(cell.bytes).first(word.own_bytes);
  unread_next_ = before_wrap.first(word.bulk_bytes);
  if (unread_.empty()) std::swap(unread_, unread_next_);
  read_.bulk += whole_lines(word.bulk_bytes);
}

void ShmRingReader::consume(std::size_t count) {
  dirty_lines(unread_.first(count));
  pass(count);
}

std::size_t ShmRingReader::read(MutableBytes into) {
  if (into.size() >= uncached_bytes / 2) return StreamReader::read(into);
  const std::size_t count = peek(into.size()).size();
  if (count == 0) return 0;
  is_slow_to_overwrite(count) ? copy_and_dirty(into.data(), unread_.first(count))
                              : copy_bytes(into.data(), unread_.first(count));
  pass(count);
  return count;
}

void ShmRingReader::pass(std::size_t count) {
  unread_ = unread_.subspan(count);
  if (!unread_.empty()) return;
  std::swap(unread_, unread_next_);
  if (unread_.empty()) finish_cell();
}

bool ShmRingReader::has_read_since(Position earlier, std::size_t part_of_lap) const {
  return read_.cells - earlier.cells >= cell_count / part_of_lap ||
         read_.bulk - earlier.bulk >= bulk_.size() / part_of_lap;
}

void ShmRingReader::finish_cell() {
  ++read_.cells;
  // A writer waits only on a full ring, so telling it every eighth of a lap is often enough.
  if (!has_read_since(reported_, 8)) return;
  reported_ = read_;
  header_->bulk_read.store(read_.bulk);
  header_->cells_read.store(read_.cells);
  // Waking it costs far more, so that waits for half a lap.
  if (!has_read_since(woken_at_, 2)) return;
  woken_at_ = read_;
  wake_if(header_->writer_asleep, doorbell_);
}

void ShmRingReader::prefetch() const {
  if (unread_.empty()) {
    __builtin_prefetch(&header_->cells[read_.cells % cell_count]);
    return;
  }
  __builtin_prefetch(unread_.data());
  __builtin_prefetch(&unread_[std::min(unread_.size() - 1, 63UL)]);
}

void ShmRingReader::arm(Interests& /*interests*/) { header_->reader_asleep.store(1); }

}  // namespace uvcoll::detail
