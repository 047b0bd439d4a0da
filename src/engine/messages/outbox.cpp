#include "engine/messages/outbox.hpp"

#include <algorithm>
#include <uvcoll/detail/codec.hpp>

namespace uvcoll::detail {
namespace {

Bytes body_of(const Request& request) {
  const Call& call = request.call;
  return {static_cast<const std::byte*>(call.in.data), call.in.count * call.element.bytes};
}

}  // namespace

Outbox::Outbox(EngineContext& context, GroupMembers& members, MessageStream& stream)
    : context_(context),
      members_(members),
      stream_(stream),
      announced_(&context.pool),
      awaiting_credit_(&context.pool) {}

void Outbox::post(Request& request) {
  Call& call = request.call;
  if (request.packing.is_needed()) request.packing.pack(call, 0, context_.scratch);
  MessageHeader header;  // NOLINT(*-member-init): only the lengths in use are read.
  Envelope& envelope = header.envelope;
  envelope = {
      Envelope::Type::eager, call.element.type, Envelope::flat, call.element.bytes, call.tag,
      call.in.count,         ++posted_};
  if (request.has_shape) {
    envelope.dimensions = static_cast<std::uint16_t>(request.shape.size());
    std::ranges::copy(request.shape, header.lengths.begin());
  }

  // If a write throws, the request is not ours yet, and the engine fails it.
  const bool small = envelope.bytes() <= eager_limit;
  const bool eager = small && envelope.cost() <= credit_;
  if (!eager) envelope.type = Envelope::Type::announce;
  stream_.write_copy(header.bytes(), eager ? body_of(request) : Bytes());
  if (!eager) {
    if (small) awaiting_credit_.push_back(envelope.id);
    announced_.emplace(envelope.id, Announced{envelope, &request});
  }
  ++unfinished_;
  ++members_.messages_in_flight;
  if (eager) {
    credit_ -= envelope.cost();
    finish(request);
  }
}

void Outbox::flush() {
  while (Request* request = stream_.flush()) finish(*request);
}

void Outbox::on_grant(std::uint64_t id) {
  const auto granted = announced_.find(id);
  Reader::require(granted != announced_.end());
  const Announced& message = granted->second;
  const Envelope header{.type = Envelope::Type::body, .id = id};
  std::size_t freed = 0;
  if (message.request != nullptr) {
    stream_.write_in_place(bytes_of(header), body_of(*message.request), *message.request);
  } else {
    stream_.write_copy(bytes_of(header), message.copy.bytes());
    freed = message.envelope.cost();
  }
  announced_.erase(granted);
  on_credit(freed);
}

/// Small sends that found no credit finish now, leaving a copy here until their grant comes.
void Outbox::on_credit(std::size_t bytes) {
  Reader::require(bytes <= credit_window - credit_);
  credit_ += bytes;
  for (; !awaiting_credit_.empty(); awaiting_credit_.pop_front()) {
    const auto waiting = announced_.find(awaiting_credit_.front());
    if (waiting == announced_.end()) continue;
    Announced& message = waiting->second;
    if (message.envelope.cost() > credit_) return;
    credit_ -= message.envelope.cost();
    const Bytes body = body_of(*message.request);
    message.copy = ByteBuffer(body.size(), context_.pool);
    copy_bytes(message.copy.bytes().data(), body);
    finish(*std::exchange(message.request, nullptr));
  }
}

void Outbox::abandon(const SharedFailure& failure) {
  while (Request* request = stream_.discard()) finish(*request, failure);
  for (const auto& [id, message] : announced_) {
    if (message.request != nullptr) finish(*message.request, failure);
  }
  announced_.clear();
  awaiting_credit_.clear();
}

const Request* Outbox::oldest_unmatched(std::uint64_t end) const {
  for (const auto& [id, message] : announced_) {
    if (message.request != nullptr) return id < end ? message.request : nullptr;
  }
  return nullptr;
}

void Outbox::finish(Request& request, const SharedFailure& failure) {
  if (!failure) bytes_sent_ += body_of(request).size();
  --unfinished_;
  --members_.messages_in_flight;
  context_.finish(request, failure);
}

}  // namespace uvcoll::detail
