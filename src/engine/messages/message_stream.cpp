#include "engine/messages/message_stream.hpp"

#include <algorithm>

#include "collectives/length_checks.hpp"
#include "collectives/names.hpp"

namespace uvcoll::detail {
namespace {

/// How much of one body may move before other calls get a turn.
constexpr std::size_t body_bytes_per_turn = 256 * KiB;

void check(const MessageHeader& header) {
  const Envelope& envelope = header.envelope;
  const bool is_number = is_named(envelope.element_type);
  Reader::require(envelope.type <= Envelope::Type::credit);
  Reader::require(is_number ? envelope.element() == element_of(envelope.element_type)
                            : envelope.element_type == opaque_type);
  const Extent extent{envelope.element(), envelope.count, header.shape()};
  check_extent(extent);
  if (envelope.dimensions != Envelope::flat) check_shape(extent);
  Reader::require(envelope.type != Envelope::Type::eager || envelope.bytes() <= eager_limit);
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
  while (!flushed() && write_first()) {
    ++progress_;
    if (Request* finished = pop_first()) return finished;
  }
  return nullptr;
}

/// True once the link needs nothing more of the first message that waits.
bool MessageStream::write_first() {
  MessageHeader header;  // NOLINT(*-member-init): only the lengths in use are read.
  const auto [body, request] = outgoing_.front(header);
  const std::size_t size = header.size() + body.size();
  if (written_ != size) {
    const std::size_t of_header = std::min(written_, header.size());
    written_ += write(header.bytes().subspan(of_header), body.subspan(written_ - of_header),
                      request != nullptr ? ZeroCopy::allowed : ZeroCopy::forbidden);
  }
  blocked_for_ = written_ == size ? WaitFor::ack : WaitFor::room;
  return written_ == size && !writer_->awaits_ack();
}

Request* MessageStream::pop_first() {
  written_ = 0;
  return outgoing_.pop();
}

Request* MessageStream::discard() {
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

}  // namespace uvcoll::detail
