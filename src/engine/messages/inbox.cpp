#include "engine/messages/inbox.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "collectives/names.hpp"

namespace uvcoll::detail {
namespace {

MutableBytes room_in(const Request& request) {
  return {static_cast<std::byte*>(request.call.out.data),
          request.received.count * request.call.element.bytes};
}

void store_body(const Request& receive, Bytes body) {
  receive.packing.is_needed() ? receive.packing.unpack(receive.call, 0, body)
                              : copy_bytes(room_in(receive).data(), body);
}

}  // namespace

Inbox::Inbox(EngineContext& context, GroupMembers& members, MessageStream& stream,
             Receives& from_any, int peer)
    : context_(context),
      members_(members),
      stream_(stream),
      peer_(peer),
      unmatched_(context.recycler),
      from_any_(from_any),
      unexpected_(context.recycler, context.pool),
      granted_(&context.pool),
      late_bodies_(&context.pool),
      arriving_(context.pool) {}

void Inbox::post(Request& request) {
  unmatched_.add(request);
  ++unfinished_;
  ++members_.messages_in_flight;
  if (!unexpected_.empty()) deliver_unexpected(request);
}

bool Inbox::deliver_unexpected(Request& receive) {
  if (unexpected_.empty()) return false;
  UnexpectedMessages::Message message(context_.pool);
  if (!unexpected_.take(receive.call.tag, message)) return false;
  deliver(receive, message);
  return true;
}

bool Inbox::cancel(Request& receive) {
  if (!unmatched_.remove(receive)) return false;
  finish(receive, context_.cancellation);
  return true;
}

Request* Inbox::receive_for(std::int64_t tag) const {
  Request* const own = unmatched_.oldest(tag);
  Request* const any = from_any_.empty() ? nullptr : from_any_.oldest(tag);
  return any == nullptr || (own != nullptr && own->number < any->number) ? own : any;
}

void Inbox::on_header(const MessageHeader& header) {
  const Envelope& envelope = header.envelope;
  const bool eager = envelope.type == Envelope::Type::eager;
  const bool late = envelope.type == Envelope::Type::late;
  if (eager || late) credit_used_ += envelope.cost();
  Reader::require(credit_used_ <= credit_window);
  if (late || envelope.type == Envelope::Type::body) {
    on_body(envelope);
    return;
  }

  Reader::require(envelope.id == seen_ + 1);
  if (Request* const receive = receive_for(envelope.tag)) {
    match(*receive, envelope, header.shape());
    ++seen_;
    if (eager) {
      start_filling(*receive);
      return_credit(envelope.cost());
    } else {
      send_grants();
    }
    return;
  }
  rest_of_body_ = arriving_.start(header);
  is_arriving_ = true;
}

[[gnu::noinline]] void Inbox::send_due_grants() {
  for (const std::uint64_t id : grants_due_) {
    if (granted_.contains(id))
      stream_.write_copy(bytes_of(Envelope{.type = Envelope::Type::grant, .id = id}), {});
  }
  grants_due_.clear();
}

void Inbox::start_filling(Request& receive) {
  filling_ = &receive;
  rest_of_body_ = room_in(receive);
  left_to_unpack_ = rest_of_body_.size();
}

[[gnu::noinline]] void Inbox::on_body(const Envelope& envelope) {
  const bool late = envelope.type == Envelope::Type::late;
  if (const auto granted = granted_.extract(envelope.id)) {
    start_filling(*granted.mapped());
    Reader::require(!late || envelope.bytes() == rest_of_body_.size());
    if (late) return_credit(envelope.cost());
    return;
  }
  Reader::require(late && envelope.id != 0 && envelope.id <= seen_);
  const auto [entry, is_new] =
      late_bodies_.try_emplace(envelope.id, envelope.bytes(), context_.pool);
  Reader::require(is_new);
  rest_of_body_ = entry->second.bytes();
  late_id_ = envelope.id;
}

/// If it has come whole, and the receive has been matched.
[[gnu::noinline]] void Inbox::deliver_late_body(std::uint64_t id) {
  const auto body = late_bodies_.find(id);
  const auto granted = granted_.find(id);
  if (body == late_bodies_.end() || id == late_id_ || granted == granted_.end()) return;
  Request& receive = *granted->second;
  const std::size_t bytes = body->second.bytes().size();
  Reader::require(bytes == room_in(receive).size());
  store_body(receive, body->second.bytes());
  late_bodies_.erase(body);
  granted_.erase(granted);
  finish(receive);
  return_credit(std::max(bytes, 1UL));
}

bool Inbox::read_body() {
  if (filling_ == nullptr && !is_arriving_ && late_id_ == 0) return true;
  const bool unpacks = filling_ != nullptr && filling_->packing.is_needed();
  if (!(unpacks ? stream_.unpack_body(*filling_, left_to_unpack_)
                : stream_.read_body(rest_of_body_)))
    return false;
  if (is_arriving_) {
    on_arrived();
  } else if (late_id_ != 0) {
    deliver_late_body(std::exchange(late_id_, 0));
  } else {
    finish(*std::exchange(filling_, nullptr));
  }
  return true;
}

/// Hands the message to a receive that was posted while it arrived, or keeps it until there is one.
[[gnu::noinline]] void Inbox::on_arrived() {
  is_arriving_ = false;
  ++seen_;
  Request* const receive = receive_for(arriving_.header().envelope.tag);
  receive == nullptr ? unexpected_.add(arriving_) : deliver(*receive, arriving_);
}

void Inbox::deliver(Request& receive, const UnexpectedMessages::Message& message) {
  const Envelope& envelope = message.header().envelope;
  match(receive, envelope, message.header().shape());
  if (envelope.type == Envelope::Type::eager) {
    store_body(receive, message.body());
    finish(receive);
    return_credit(envelope.cost());
  } else {
    deliver_late_body(envelope.id);
  }
}

/// The receive stays in its list until nothing more can throw, so that `abandon` finds it.
void Inbox::match(Request& receive, const Envelope& envelope, std::span<const std::size_t> shape) {
  make_room(receive, envelope, shape);
  if (envelope.type == Envelope::Type::announce) {
    grants_due_.push_back(envelope.id);
    granted_.emplace(envelope.id, &receive);
  }
  if (receive.call.kind == Kind::recv_any) {
    from_any_.remove(receive);
    ++unfinished_;
  } else {
    unmatched_.remove(receive);
  }
}

void Inbox::make_room(Request& request, const Envelope& envelope,
                      std::span<const std::size_t> shape) {
  Call& call = request.call;
  const bool type_fits = call.element == envelope.element() || call.element.type == any_type ||
                         (call.element.type == senders_type && is_named(envelope.element_type));
  // An owning receive that has its room already is for a single value.
  const bool allocates = call.owning && call.out.data == nullptr;
  const bool count_fits =
      call.owning ? allocates || envelope.count == 1 : envelope.count <= call.out.count;
  if (!type_fits || !count_fits) refuse(call, envelope);
  call.element = envelope.element();
  request.received = {peer_, envelope.count};
  if (allocates) {
    if (envelope.dimensions == Envelope::flat) shape = std::span(&request.received.count, 1);
    call.out = {request.storage->allocate({call.element, envelope.count, shape, {}, peer_}),
                envelope.count};
  }
}

[[gnu::cold]] void Inbox::refuse(const Call& receive, const Envelope& envelope) const {
  std::string room = receive.out.data != nullptr ? "exactly 1 " : "";
  if (!receive.owning) room = fmt::format("at most {} ", receive.out.count);
  throw FailureFound(
      {Failure::Type::mismatch, context_.rank,
       fmt::format("rank {} sent {} {} with tag {}{}, but rank {} posted a receive for {}{}{}",
                   members_.job_rank(peer_), envelope.count, describe(envelope.element()),
                   receive.tag, members_.where(), context_.rank, room, describe(receive.element),
                   receive.kind == Kind::recv_any ? " from any rank" : "")});
}

void Inbox::return_credit(std::size_t cost) {
  credit_to_return_ += cost;
  if (credit_to_return_ < credit_batch) return;
  const Envelope credit{.type = Envelope::Type::credit, .count = credit_to_return_};
  credit_used_ -= std::exchange(credit_to_return_, 0);
  stream_.write_copy(bytes_of(credit), {});
}

const Request* Inbox::unmatched() const {
  return unmatched_.empty() ? nullptr : unmatched_.all().front();
}

std::uint64_t Inbox::first_wanted() const {
  if (!granted_.empty()) return granted_.begin()->first;
  return pending() || !from_any_.empty() ? seen_ + 1 : UINT64_MAX;
}

void Inbox::fail_unmatched(const SharedFailure& failure) {
  for (Request* receive : unmatched_.all()) finish(*receive, failure);
  unmatched_.clear();
}

void Inbox::abandon(const SharedFailure& failure) {
  if (filling_ != nullptr) finish(*std::exchange(filling_, nullptr), failure);
  for (const auto& [id, request] : granted_) finish(*request, failure);
  granted_.clear();
  grants_due_.clear();
  fail_unmatched(failure);
}

void Inbox::finish(Request& request, const SharedFailure& failure) {
  --unfinished_;
  --members_.messages_in_flight;
  context_.finish(request, failure);
}

}  // namespace uvcoll::detail
