#include "engine/messages/message_stream.hpp"

#include <algorithm>

#include "collectives/length_checks.hpp"
#include "collectives/names.hpp"

namespace uvcoll::detail {
namespace {

/// How much of one body may move before other calls get a turn.
constexpr std::size_t body_bytes_per_turn = 256 * KiB;
constexpr std::size_t batch_bytes = 8 * KiB;

void check(const MessageHeader& header) {
  const Envelope& envelope = header.envelope;
  Reader::require(envelope.type <= Envelope::Type::late);
  check_element(envelope.element());
  const Extent extent{envelope.element(), envelope.count, header.shape()};
  check_extent(extent);
  if (envelope.dimensions != Envelope::flat) check_shape(extent);
  Reader::require(
      (envelope.type != Envelope::Type::eager && envelope.type != Envelope::Type::late) ||
      envelope.bytes() <= eager_limit);
}

}  // namespace

MessageStream::MessageStream(EngineContext& context, const GroupMembers& members, int peer)
    : context_(context),
      group_(members.id),
      link_(members.link(Lane::messages, peer)),
      outgoing_(context.recycler, context.pool) {
  if (peer == members.rank) {
    writer_ = &loopback_.emplace(eager_limit);
    reader_ = &*loopback_;
  }
}

std::size_t MessageStream::write(Bytes head, Bytes body, ZeroCopy zero_copy) {
  if (writer_ == nullptr) writer_ = &context_.streams.writer(group_, link_);
  const std::size_t taken = writer_->write(head, body, zero_copy);
  progress_ += taken;
  return taken;
}

void MessageStream::write_copy(Bytes header, Bytes body) {
  const std::size_t taken = flushed() ? write(header, body, ZeroCopy::forbidden) : 0;
  if (taken == header.size() + body.size()) return;
  const std::size_t of_header = std::min(taken, header.size());
  if (flushed()) written_ = of_header;
  outgoing_.push_copy(header, body.subspan(taken - of_header));
}

void MessageStream::write_in_place(Bytes header, Bytes body, Request& request) {
  outgoing_.push_in_place(header, body, request);
}

Request* MessageStream::flush() {
  while (!flushed()) {
    if (batch_.empty() && written_ == 0) fill_batch();
    if (!batch_.empty()) {
      if (!write_batch()) break;
    } else {
      if (!write_first()) break;
      ++progress_;
      if (Request* finished = pop_first()) return finished;
    }
  }
  return nullptr;
}

/// One by one, each would take a system call, or one of a ring's few cells.
[[gnu::noinline]] void MessageStream::fill_batch() {
  std::size_t size = 0;
  for (MessageHeader header; !outgoing_.empty(); outgoing_.pop()) {
    const auto [body, request] = outgoing_.front(header);
    const std::size_t end = size + header.size() + body.size();
    if (request != nullptr || body.size() > tiny_body_limit || end > batch_bytes) break;
    if (size == 0) batch_memory_ = ByteBuffer(batch_bytes, context_.pool);
    copy_bytes(&batch_memory_.bytes()[size], header.bytes());
    copy_bytes(batch_memory_.bytes().data() + (size + header.size()), body);
    size = end;
  }
  batch_ = batch_memory_.bytes().first(size);
}

bool MessageStream::write_batch() {
  batch_ = batch_.subspan(write({}, batch_, ZeroCopy::forbidden));
  blocked_for_ = WaitFor::room;
  if (batch_.empty()) batch_memory_ = {};
  return batch_.empty();
}

/// True once the link needs nothing more of the first message that waits.
bool MessageStream::write_first() {
  MessageHeader header;  // NOLINT(*-member-init): only the lengths in use are read.
  const auto [body, request] = outgoing_.front(header);
  const std::size_t size = header.size() + body.size();
  if (written_ != size) {
    const std::size_t of_header = std::min(written_, header.size());
    const std::size_t of_body = written_ - of_header;
    const bool in_place = request != nullptr;
    const bool packs = in_place && request->packing.is_needed() && body.size() > eager_limit;
    written_ += write(header.bytes().subspan(of_header),
                      packs ? request->packing.pack_piece(request->call, of_body, context_.scratch)
                            : body.subspan(of_body),
                      in_place && !packs ? ZeroCopy::allowed : ZeroCopy::forbidden);
  }
  blocked_for_ = written_ == size ? WaitFor::ack : WaitFor::room;
  return written_ == size && !writer_->awaits_ack();
}

Request* MessageStream::pop_first() {
  written_ = 0;
  return outgoing_.pop();
}

Request* MessageStream::discard() {
  batch_ = {};
  Request* request = nullptr;
  while (request == nullptr && !flushed()) request = pop_first();
  return request;
}

bool MessageStream::fill(MutableBytes& rest) {
  const std::uint64_t turn_ends = progress_ + body_bytes_per_turn;
  while (!rest.empty() && progress_ < turn_ends) {
    const std::size_t count = reader_->read(rest);
    if (count == 0) break;
    progress_ += count;
    rest = rest.subspan(count);
  }
  return rest.empty();
}

const MessageHeader* MessageStream::read_header() {
  if (reader_ == nullptr) reader_ = context_.streams.reader(group_, link_);
  if (reader_ == nullptr) return nullptr;
  const auto read_up_to = [this](std::size_t end) {
    if (header_read_ >= end) return true;
    MutableBytes rest = mutable_bytes_of(header_).first(end).subspan(header_read_);
    const bool whole = fill(rest);
    header_read_ = end - rest.size();
    return whole;
  };
  if (!read_up_to(sizeof(Envelope))) return nullptr;
  Reader::require(header_.envelope.lengths() <= Array::max_dimensions);
  if (!read_up_to(header_.size())) return nullptr;
  header_read_ = 0;
  check(header_);
  return &header_;
}

bool MessageStream::read_body(MutableBytes& rest) {
  if (!fill(rest)) return false;
  reader_->acknowledge();
  return true;
}

[[gnu::noinline]] bool MessageStream::unpack_body(const Request& receive, std::size_t& left) {
  const std::size_t size = receive.received.count * receive.call.element.bytes;
  const std::uint64_t turn_ends =
      progress_ + (size <= eager_limit ? size : receive.packing.piece_bytes());
  while (left != 0) {
    const Bytes shown = progress_ == turn_ends
                            ? Bytes()
                            : reader_->peek(std::min<std::size_t>(left, turn_ends - progress_));
    if (shown.empty()) return false;
    receive.packing.unpack(receive.call, size - left, shown);
    reader_->consume(shown.size());
    progress_ += shown.size();
    left -= shown.size();
  }
  reader_->acknowledge();
  return true;
}

}  // namespace uvcoll::detail
