#include "engine/messages/peer_messages.hpp"

#include <fmt/format.h>

#include <memory>

namespace uvcoll::detail {
namespace {

constexpr std::uint64_t message_bytes_per_turn = 128 * KiB;

}  // namespace

[[gnu::noinline]] PeerMessages::PeerMessages(EngineContext& context, GroupMembers& members,
                                             Receives& from_any, int peer)
    : Activity(members),
      context_(context),
      from_any_(from_any),
      peer_(peer),
      stream_(context, members, peer),
      outbox_(context, members, stream_),
      inbox_(context, members, stream_, from_any, peer) {}

void PeerMessages::post(Request& request) {
  latest_ = request.call;
  if (request.call.kind == Kind::recv) {
    inbox_.post(request);
    return;
  }
  // Held here until the outbox has it, so that `abandon` finds it if anything throws.
  posted_.push(request);
  while (outbox_.low_on_credit() && read_one()) {
  }
  outbox_.post(request);
  posted_ = {};
}

Activity::Step PeerMessages::advance() {
  const std::uint64_t before = progress();
  inbox_.send_grants();
  while (listens() && progress() - before < message_bytes_per_turn && read_one()) {
  }
  outbox_.flush();
  count_unflushed();
  return {progress() != before, has_work()};
}

bool PeerMessages::read_for_any(Request* newest) {
  if (newest != nullptr && inbox_.deliver_unexpected(*newest)) return true;
  const std::uint64_t before = progress();
  const std::size_t waiting = from_any_.size();
  while (read_one() && from_any_.size() == waiting &&
         progress() - before < message_bytes_per_turn) {
  }
  return progress() != before;
}

bool PeerMessages::cancel(Request& receive) {
  if (!inbox_.cancel(receive)) return false;
  ++given_up_;
  return true;
}

bool PeerMessages::read_one() {
  if (!inbox_.read_body()) return false;
  const MessageHeader* header = stream_.read_header();
  if (header == nullptr) return false;
  switch (header->envelope.type) {
    case Envelope::Type::grant: outbox_.on_grant(header->envelope.id); break;
    case Envelope::Type::credit: outbox_.on_credit(header->envelope.count); break;
    default: inbox_.on_header(*header);
  }
  return inbox_.read_body();
}

void PeerMessages::count_unflushed() {
  const bool unflushed = outbox_.listens() || !stream_.flushed();
  if (unflushed == unflushed_) return;
  unflushed_ = unflushed;
  unflushed ? ++members_.unflushed_outboxes : --members_.unflushed_outboxes;
}

void PeerMessages::add_waits(std::vector<LinkWait>& waits) const {
  const LinkId link = members_.link(Lane::messages, peer_);
  if (listens()) waits.push_back({link, WaitFor::data});
  if (!stream_.flushed()) waits.push_back({link, stream_.blocked_for()});
}

void PeerMessages::abandon(const SharedFailure& failure) {
  while (!posted_.empty()) context_.finish(posted_.pop(), failure);
  outbox_.abandon(failure);
  inbox_.abandon(failure);
}

[[gnu::cold]] std::string PeerMessages::describe() const {
  const Request* first = nullptr;
  for_each_request([&](const Request& request) {
    if (first == nullptr || request.urgency() < first->urgency()) first = &request;
  });
  return describe(first != nullptr ? first->call : latest_);
}

Duration PeerMessages::timeout(Duration usual) const {
  if (!members_.timeout) return usual;
  Duration shortest = no_limit;
  for_each_request([&](const Request& request) {
    shortest = shorter_limit(shortest, request.timeout.value_or(usual));
  });
  return shortest;
}

[[gnu::cold]] std::string PeerMessages::describe(const Call& call) const {
  const int peer = members_.job_rank(peer_);
  if (call.kind == Kind::recv_any)
    return fmt::format("recv_any, matched by rank {}{}", peer, members_.where());
  if (call.kind == Kind::recv) {
    const auto other = inbox_.unclaimed_tag();  // The likeliest reason is a wrong tag.
    return fmt::format("recv(from rank {}, tag {}){}{}", peer, call.tag, members_.where(),
                       other ? fmt::format(", with a message of tag {} unreceived", *other) : "");
  }
  return fmt::format("send({} {}, to rank {}, tag {}){}", call.in.count,
                     detail::describe(call.element), peer, call.tag, members_.where());
}

void PeerMessages::report(GroupStatus& status) const {
  status.messages_posted = outbox_.posted();
  status.first_wanted = inbox_.first_wanted();
}

void PeerMessages::on_status(const GroupStatus& status) {
  if (!status.closing) return;
  last_message_ = status.messages_posted;
  if (has_sent_all()) give_up_unmatched_receives();
  if (const Request* send = outbox_.oldest_unmatched(status.first_wanted)) {
    throw FailureFound(left_before(describe(send->call)));
  }
}

void PeerMessages::on_stalled() {
  if (!context_.departed.contains(members_.job_rank(peer_))) return;
  give_up_unmatched_receives();
  if (pending()) throw FailureFound(left_before(describe()));
  outbox_.abandon(nullptr);
}

void PeerMessages::give_up_unmatched_receives() {
  const Request* receive = inbox_.unmatched();
  if (receive == nullptr) return;
  Failure failure = left_before(describe(receive->call));
  // At a close, an unmatched receive fails alone.
  if (!members_.closing) throw FailureFound(std::move(failure));
  inbox_.fail_unmatched(std::make_shared<const Failure>(std::move(failure)));
  ++given_up_;
}

Failure PeerMessages::left_before(const std::string& call) const {
  return peer_has_left(members_.job_rank(peer_), context_.rank, call);
}

}  // namespace uvcoll::detail
