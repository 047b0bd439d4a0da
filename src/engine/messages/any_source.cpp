#include "engine/messages/any_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace uvcoll::detail {
namespace {

/// How long a group of one has to send itself the message that it waits for.
constexpr Duration time_to_send_alone{500};
constexpr int links_ahead = 6;
/// Beyond this many, tags are hardly being used again.
constexpr std::size_t most_tags = 4096;

}  // namespace

void AnySource::post(Request& receive) {
  receives_.add(receive);
  ++members_.messages_in_flight;
  int& turn = turn_for(receive.call.tag);
  const auto is_unmatched = [&] { return receive.received.source == Request::unmatched; };
  // Every inbox is asked unless one matches, so no message ever waits beside a receive for it.
  for (int left = members_.world(); left != 0 && is_unmatched(); --left) {
    if (PeerMessages* peer = next_in(turn)) read_from(*peer, &receive);
  }
}

/// With one turn for all, the senders of one tag would decide who is next for another.
int& AnySource::turn_for(int tag) {
  if (tag == latest_tag_) return latest_turn_;
  if (other_turns_.size() == most_tags) other_turns_.clear();
  other_turns_[std::exchange(latest_tag_, tag)] = latest_turn_;
  if (const auto known = other_turns_.find(tag); known != other_turns_.end())
    latest_turn_ = known->second;
  return latest_turn_;
}

Activity::Step AnySource::advance() {
  const std::uint64_t before = progress_;
  for (int left = members_.world(); left != 0 && pending(); --left) {
    if (PeerMessages* peer = next_in(turn_)) read_from(*peer, nullptr);
  }
  return {progress_ != before, pending()};
}

/// Null for a rank that has never sent to itself.
PeerMessages* AnySource::next_in(int& turn) {
  const int world = members_.world();
  const int member = std::exchange(turn, turn + 1 == world ? 0 : turn + 1);
  // Each link's memory is a cache miss of its own, so several are on their way at once.
  if (world > links_ahead) {
    const int ahead = member + links_ahead;
    if (const PeerMessages* later = messages_.find(ahead < world ? ahead : ahead - world))
      later->prefetch();
  }
  return member == members_.rank ? messages_.find(member) : &messages_.with(member);
}

void AnySource::read_from(PeerMessages& peer, Request* newest) {
  if (!peer.read_for_any(newest)) return;
  ++progress_;
  if (peer.has_work()) busy_.add(peer);
}

bool AnySource::cancel(Request& receive) {
  if (!receives_.remove(receive)) return false;
  --members_.messages_in_flight;
  context_.finish(receive, context_.cancellation);
  return true;
}

void AnySource::add_waits(std::vector<LinkWait>& waits) const {
  for (int distance = 1; pending() && distance != members_.world(); ++distance) {
    waits.push_back({members_.link(Lane::messages, member_at(distance)), WaitFor::data});
  }
}

[[gnu::cold]] void AnySource::abandon(const SharedFailure& failure) {
  fail_all(failure);
  // One may have thrown between taking a receive and being listed as busy.
  for (int member = 0; member != members_.world(); ++member) {
    if (PeerMessages* peer = messages_.find(member)) peer->abandon(failure);
  }
}

[[gnu::cold]] void AnySource::fail_all(const SharedFailure& failure) {
  for (Request* receive : receives_.all()) context_.finish(*receive, failure);
  members_.messages_in_flight -= receives_.size();
  receives_.clear();
  ++progress_;
}

[[gnu::cold]] std::string AnySource::describe() const {
  const int tag =
      pending() ? (*std::ranges::min_element(receives_.all(), {}, &Request::urgency))->call.tag
                : latest_tag_;
  std::string text = fmt::format("recv_any(tag {}){}", tag, members_.where());
  for (int member = 0; pending() && member != members_.world(); ++member) {
    const PeerMessages* peer = messages_.find(member);
    if (const auto other = peer != nullptr ? peer->unclaimed_tag() : std::nullopt) {
      return fmt::format("{}, with a message of tag {} from rank {} unreceived", text, *other,
                         members_.job_rank(member));
    }
  }
  return text;
}

/// A close that waits for these is no server's wait.
Duration AnySource::timeout(Duration usual) const {
  Duration shortest = members_.closing ? members_.timeout.value_or(usual) : no_limit;
  if (!members_.timeout) return shortest;
  for (const Request* receive : receives_.all()) {
    shortest = shorter_limit(shortest, receive->timeout.value_or(no_limit));
  }
  return shortest;
}

std::optional<int> AnySource::witness() const { return members_.job_rank(member_at(witness_)); }

void AnySource::on_status() {
  if (pending()) find_witness(false);
}

void AnySource::on_stalled() {
  if (!pending()) return;
  // Word of a departure may outrun the last messages, so the wait begins afresh.
  if (departures_seen_ != context_.departed.size()) {
    departures_seen_ = context_.departed.size();
    ++progress_;
    return;
  }
  find_witness(true);
}

[[gnu::cold]] void AnySource::find_witness(bool trusts_departures) {
  const int world = members_.world();
  const int before = witness_;
  for (; witness_ != world; ++witness_) {
    const int member = member_at(witness_);
    const bool has_gone =
        trusts_departures && context_.departed.contains(members_.job_rank(member));
    if (!has_gone && !messages_.with(member).has_sent_all()) break;
  }
  if (witness_ == world) {
    give_up();
  } else if (witness_ != before && witness_ >= asked_) {
    // Twice as many each time, since ranks tend to close together.
    for (asked_ = witness_; asked_ != std::min(2 * witness_, world); ++asked_) {
      context_.network.send_notice(members_.job_rank(member_at(asked_)),
                                   encode_notice(Query{0, members_.id}));
    }
  }
}

[[gnu::cold]] void AnySource::give_up() {
  const PeerMessages* own = messages_.find(members_.rank);
  if (own != nullptr && own->is_sending_to_itself()) return;
  const bool is_alone = members_.world() == 1;
  if (is_alone && !members_.closing && stall.length < time_to_send_alone) return;
  const int last = members_.job_rank(member_at(members_.world() - 1));
  Failure failure = peer_has_left(last, context_.rank, describe() + ", and no other rank can send");
  if (is_alone) {
    failure.message =
        fmt::format("rank {} waits in {}, but the group has no other rank", last, describe());
  }
  // At a close, an unmatched receive fails alone.
  if (!members_.closing) throw FailureFound(std::move(failure));
  fail_all(std::make_shared<const Failure>(std::move(failure)));
}

}  // namespace uvcoll::detail
