#include "loop/engine/correspondent.hpp"

#include <fmt/core.h>

#include <memory>

namespace uvcoll::detail {

namespace {

constexpr std::uint64_t message_bytes_per_turn = 128 * KiB;

}  // namespace

Correspondent::Correspondent(Surroundings& surroundings, Circle& circle, int peer)
    : Activity(circle),
      surroundings_(surroundings),
      peer_(peer),
      stream_(surroundings, circle, peer),
      outbox_(surroundings, circle, stream_),
      inbox_(surroundings, circle, stream_, peer) {}

void Correspondent::post(Request& request) {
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

Activity::Step Correspondent::advance() {
  const std::uint64_t before = progress();
  while (listens() && progress() - before < message_bytes_per_turn && read_one()) {
  }
  outbox_.flush();
  count_unflushed();
  return {progress() != before, listens() || !stream_.flushed()};
}

bool Correspondent::read_one() {
  if (!inbox_.read_body()) return false;
  const Label* label = stream_.read_label();
  if (label == nullptr) return false;
  switch (label->envelope.type) {
    case Envelope::Type::grant: outbox_.on_grant(label->envelope.id); break;
    case Envelope::Type::credit: outbox_.on_credit(label->envelope.count); break;
    default: inbox_.on_label(*label);
  }
  return inbox_.read_body();
}

void Correspondent::count_unflushed() {
  const bool unflushed = outbox_.listens() || !stream_.flushed();
  if (unflushed == unflushed_) return;
  unflushed_ = unflushed;
  unflushed ? ++circle_.unflushed_outboxes : --circle_.unflushed_outboxes;
}

void Correspondent::add_waits(std::vector<LinkWait>& waits) const {
  const LinkId link = circle_.link(Lane::messages, peer_);
  if (listens()) waits.push_back({link, Wait::For::data});
  if (!stream_.flushed()) waits.push_back({link, stream_.blocked_for()});
}

void Correspondent::abandon(const SharedFailure& failure) {
  while (!posted_.empty()) surroundings_.finish(posted_.pop(), failure);
  outbox_.abandon(failure);
  inbox_.abandon(failure);
}

std::string Correspondent::describe() const {
  const Request* oldest = inbox_.unmatched();
  if (oldest == nullptr) oldest = outbox_.oldest_unmatched();
  return describe(oldest != nullptr ? oldest->call : latest_);
}

std::string Correspondent::describe(const Call& call) const {
  const int peer = circle_.job_rank(peer_);
  if (call.kind == Kind::recv) {
    const auto other = inbox_.unclaimed_tag();  // The likeliest reason is a wrong tag.
    return fmt::format("recv(from rank {}, tag {}){}{}", peer, call.tag, circle_.where(),
                       other ? fmt::format(", with a message of tag {} unreceived", *other) : "");
  }
  return fmt::format("send({} {}, to rank {}, tag {}){}", call.in.count,
                     detail::describe(call.element), peer, call.tag, circle_.where());
}

void Correspondent::report(GroupStatus& status) const {
  status.messages_posted = outbox_.posted();
  status.first_wanted = inbox_.first_wanted();
}

void Correspondent::judge(const GroupStatus& status) {
  if (!status.closing) return;
  if (status.messages_posted == inbox_.seen()) give_up_unmatched_receives();
  if (const Request* send = outbox_.oldest_unmatched(status.first_wanted)) {
    throw FailureFound(left_before(describe(send->call)));
  }
}

void Correspondent::reconsider() {
  if (!surroundings_.departed.contains(circle_.job_rank(peer_))) return;
  give_up_unmatched_receives();
  if (pending()) throw FailureFound(left_before(describe()));
  outbox_.abandon(nullptr);
}

void Correspondent::give_up_unmatched_receives() {
  const Request* receive = inbox_.unmatched();
  if (receive == nullptr) return;
  Failure failure = left_before(describe(receive->call));
  // At a close, an unmatched receive fails alone.
  if (!circle_.closing) throw FailureFound(std::move(failure));
  inbox_.fail_unmatched(std::make_shared<const Failure>(std::move(failure)));
  ++given_up_;
}

Failure Correspondent::left_before(const std::string& call) const {
  return peer_has_left(circle_.job_rank(peer_), surroundings_.rank, call);
}

}  // namespace uvcoll::detail
