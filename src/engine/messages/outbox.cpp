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
  if (small && request.packing.is_needed()) request.packing.pack(call, 0, context_.scratch);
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
  Reader::require(id <= posted_);
  const auto granted = announced_.find(id);
  if (granted == announced_.end()) return;  // It has crossed with the body.
  Request& request = *granted->second.request;
  stream_.write_in_place(bytes_of(Envelope{.type = Envelope::Type::body, .id = id}),
                         body_of(request), request);
  announced_.erase(granted);
  on_credit(0);
}

/// Small sends that found no credit finish now.
void Outbox::on_credit(std::size_t bytes) {
  Reader::require(bytes <= credit_window - credit_);
  credit_ += bytes;
  for (; !awaiting_credit_.empty(); awaiting_credit_.pop_front()) {
    const auto waiting = announced_.find(awaiting_credit_.front());
    if (waiting == announced_.end()) continue;
    auto [envelope, request] = waiting->second;
    if (envelope.cost() > credit_) return;
    envelope.type = Envelope::Type::late;
    envelope.dimensions = Envelope::flat;
    stream_.write_copy(bytes_of(envelope), body_of(*request));
    credit_ -= envelope.cost();
    announced_.erase(waiting);
    finish(*request);
  }
}

void Outbox::abandon(const SharedFailure& failure) {
  while (Request* request = stream_.discard()) finish(*request, failure);
  for (const auto& [id, message] : announced_) finish(*message.request, failure);
  announced_.clear();
  awaiting_credit_.clear();
}

const Request* Outbox::oldest_unmatched(std::uint64_t end) const {
  const bool has_one = !announced_.empty() && announced_.begin()->first < end;
  return has_one ? announced_.begin()->second.request : nullptr;
}

void Outbox::finish(Request& request, const SharedFailure& failure) {
  if (!failure) bytes_sent_ += body_of(request).size();
  --unfinished_;
  --members_.messages_in_flight;
  context_.finish(request, failure);
}

}  // namespace uvcoll::detail
