#include "engine/messages/inbox.hpp"

#include <fmt/format.h>

#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "collectives/names.hpp"

namespace uvcoll::detail {
namespace {

MutableBytes room_in(const Request& request) {
  return {static_cast<std::byte*>(request.call.out.data),
          request.received * request.call.element.bytes};
}

/// The entry with this tag that was added first.
template <class ByTag>
auto oldest(ByTag& entries, std::int64_t tag) {
  const auto found = entries.lower_bound(tag);
  return found != entries.end() && found->first == tag ? found : entries.end();
}

}  // namespace

Inbox::Inbox(EngineContext& context, GroupMembers& members, MessageStream& stream, int peer)
    : context_(context),
      members_(members),
      stream_(stream),
      peer_(peer),
      unmatched_(&context.recycler),
      unexpected_(context.recycler, context.pool),
      granted_(&context.pool),
      arriving_(context.pool) {}

void Inbox::post(Request& request) {
  const auto receive = unmatched_.emplace(request.call.tag, &request);
  ++unfinished_;
  ++members_.messages_in_flight;
  if (unexpected_.empty()) return;
  // If a message has this tag, no older receive can be waiting for it.
  UnexpectedMessages::Message message(context_.pool);
  if (unexpected_.take(request.call.tag, message)) deliver(receive, message);
}

void Inbox::on_header(const MessageHeader& header) {
  const Envelope& envelope = header.envelope;
  if (envelope.type == Envelope::Type::body) {
    const auto granted = granted_.extract(envelope.id);
    Reader::require(!granted.empty());
    filling_ = granted.mapped();
    rest_of_body_ = room_in(*filling_);
    return;
  }

  const bool eager = envelope.type == Envelope::Type::eager;
  Reader::require(envelope.id == seen_ + 1);
  if (eager) credit_used_ += envelope.cost();
  Reader::require(credit_used_ <= credit_window);
  if (const auto receive = oldest(unmatched_, envelope.tag); receive != unmatched_.end()) {
    Request& request = *receive->second;
    match(receive, envelope, header.shape());
    ++seen_;
    if (eager) {
      filling_ = &request;
      rest_of_body_ = room_in(request);
      return_credit(envelope.cost());
    }
    return;
  }
  rest_of_body_ = arriving_.start(header);
  is_arriving_ = true;
}

bool Inbox::read_body() {
  if (filling_ == nullptr && !is_arriving_) return true;
  if (!stream_.read_body(rest_of_body_)) return false;
  if (is_arriving_) {
    on_arrived();
  } else {
    finish(*std::exchange(filling_, nullptr));
  }
  return true;
}

/// Hands the message to a receive that was posted while it arrived, or keeps it until there is one.
void Inbox::on_arrived() {
  is_arriving_ = false;
  ++seen_;
  const auto receive = oldest(unmatched_, arriving_.header().envelope.tag);
  if (receive == unmatched_.end()) {
    unexpected_.add(arriving_);
  } else {
    deliver(receive, arriving_);
  }
}

void Inbox::deliver(Receives::iterator receive, const UnexpectedMessages::Message& message) {
  const Envelope& envelope = message.header().envelope;
  Request& request = *receive->second;
  match(receive, envelope, message.header().shape());
  if (envelope.type == Envelope::Type::eager) {
    copy_bytes(room_in(request).data(), message.body());
    finish(request);
    return_credit(envelope.cost());
  }
}

void Inbox::match(Receives::iterator receive, const Envelope& envelope,
                  std::span<const std::size_t> shape) {
  Request& request = *receive->second;
  make_room(request, envelope, shape);
  if (envelope.type == Envelope::Type::announce) {
    stream_.write_copy(bytes_of(Envelope{.type = Envelope::Type::grant, .id = envelope.id}), {});
    granted_.emplace(envelope.id, &request);
  }
  unmatched_.erase(receive);
}

void Inbox::make_room(Request& request, const Envelope& envelope,
                      std::span<const std::size_t> shape) {
  Call& call = request.call;
  const bool type_fits = call.element.type == senders_type ? is_named(envelope.element_type)
                                                           : call.element == envelope.element();
  if (!type_fits || (!request.owns() && envelope.count > call.out.count)) {
    const std::string room = request.owns() ? "" : fmt::format("at most {} ", call.out.count);
    throw FailureFound(
        {Failure::Type::mismatch, context_.rank,
         fmt::format("rank {} sent {} {} with tag {}{}, but rank {} posted a receive for {}{}",
                     members_.job_rank(peer_), envelope.count, describe(envelope.element()),
                     call.tag, members_.where(), context_.rank, room, describe(call.element))});
  }
  call.element = envelope.element();
  request.received = envelope.count;
  if (request.owns()) {
    if (envelope.dimensions == Envelope::flat) shape = std::span(&request.received, 1);
    call.out = {request.storage->allocate({call.element, envelope.count, shape}), envelope.count};
  }
}

void Inbox::return_credit(std::size_t cost) {
  credit_to_return_ += cost;
  if (credit_to_return_ < credit_batch) return;
  const Envelope credit{.type = Envelope::Type::credit, .count = credit_to_return_};
  credit_used_ -= std::exchange(credit_to_return_, 0);
  stream_.write_copy(bytes_of(credit), {});
}

const Request* Inbox::unmatched() const {
  return unmatched_.empty() ? nullptr : unmatched_.begin()->second;
}

std::uint64_t Inbox::first_wanted() const {
  if (!granted_.empty()) return granted_.begin()->first;
  return pending() ? seen_ + 1 : UINT64_MAX;
}

void Inbox::fail_unmatched(const SharedFailure& failure) {
  for (const auto& [tag, request] : unmatched_) finish(*request, failure);
  unmatched_.clear();
}

void Inbox::abandon(const SharedFailure& failure) {
  if (filling_ != nullptr) finish(*std::exchange(filling_, nullptr), failure);
  for (const auto& [id, request] : granted_) finish(*request, failure);
  granted_.clear();
  fail_unmatched(failure);
}

void Inbox::finish(Request& request, const SharedFailure& failure) {
  --unfinished_;
  --members_.messages_in_flight;
  context_.finish(request, failure);
}

}  // namespace uvcoll::detail
