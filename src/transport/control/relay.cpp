#include "transport/control/relay.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace uvcoll::detail {
namespace {

/// A question and its answer may each have to wait this out, within the time for an answer.
constexpr std::chrono::milliseconds time_for_receipt{50};
constexpr std::size_t full_frame = 32 * KiB;
/// Most ranks that are gone after a failure have heard of it, so the search for others is short.
constexpr std::size_t most_detours = 32;

int parent_of(int rank) { return (rank - 1) / 2; }

}  // namespace

std::vector<int> relatives_of(int rank, int world) {
  std::vector<int> relatives;
  for (const int other : {parent_of(rank), (2 * rank) + 1, (2 * rank) + 2}) {
    if (other != rank && other < world) relatives.push_back(other);
  }
  return relatives;
}

Relay::Relay(JobId job, int rank, int world, Hooks hooks)
    : rank_(rank),
      world_(world),
      hooks_(std::move(hooks)),
      courier_(job, rank, world, hooks_.dial_remote) {}

void Relay::send(Parcel parcel) {
  take(std::move(parcel));
  pass_on();
}

void Relay::take(Parcel parcel) {
  if (parcel.to == rank_) {
    hooks_.on_departure(parcel.from);
    return;
  }
  const Reach reach = hooks_.reach_of(parcel.to);
  if (reach == Reach::left || reach == Reach::lost) {
    // Of a rank that is lost, the sender will hear in a failure.
    reach == Reach::left ? turn_back(parcel) : go_around(parcel);
    return;
  }
  const int next = reach == Reach::channel ? parcel.to : next_towards(parcel.to);
  if (hooks_.reach_of(next) != Reach::channel || (next != parcel.to && hops_[next].silent)) {
    courier_.take(std::move(parcel));
    return;
  }
  Hop& hop = hops_[next];
  if (hop.silent) go_around(parcel);
  if (hop.waiting.size() < most_parcels(world_)) hop.waiting.push_back(std::move(parcel));
}

int Relay::next_towards(int rank) const {
  while (rank > rank_ && parent_of(rank) != rank_) rank = parent_of(rank);
  return rank > rank_ ? rank : parent_of(rank_);
}

void Relay::spread(Bytes failure) {
  for (const int relative : relatives_of(rank_, world_)) {
    if (!failed_.contains(relative)) take({rank_, relative, {failure.begin(), failure.end()}});
  }
  pass_on();
}

void Relay::turn_back(const Parcel& parcel) {
  if (is_failure(parcel.notice)) {
    go_around(parcel);
  } else if (!parcel.notice.empty()) {
    take({parcel.to, parcel.from, {}});
  }
}

/// A failure that does not reach a rank goes to those whom that rank would have told.
void Relay::go_around(const Parcel& parcel) {
  if (!is_failure(parcel.notice) || failed_.contains(parcel.to)) return;
  for (const int relative : relatives_of(parcel.to, world_)) {
    const bool knows = relative == rank_ || relative == parcel.from || failed_.contains(relative);
    if (knows || detours_.size() == most_detours || !detours_.insert(relative).second) continue;
    courier_.take({parcel.from, relative, parcel.notice});
  }
}

void Relay::on_receipt(int rank) {
  Hop& hop = hops_[rank];
  hop.sent.clear();
  hop.receipt_due.reset();
  hop.silent = false;
}

void Relay::service() {
  std::vector<Parcel> held_up;
  for (auto& [rank, hop] : hops_) {
    const bool gone = hooks_.reach_of(rank) != Reach::channel;
    if (!gone && !expires(hop.receipt_due)) continue;
    for (Parcel& parcel : hop.sent) {
      // A silent rank will still read what it was sent for itself.
      gone || parcel.to != rank ? held_up.push_back(std::move(parcel)) : go_around(parcel);
    }
    std::ranges::move(hop.waiting, std::back_inserter(held_up));
    hop = {{}, {}, {}, !gone};
  }
  for (Parcel& parcel : held_up) take(std::move(parcel));
  pass_on();
}

void Relay::pass_on() {
  for (auto refused = courier_.deliver(); !refused.empty(); refused = courier_.deliver()) {
    for (const Parcel& parcel : refused) turn_back(parcel);
  }
  for (auto& [rank, hop] : hops_) {
    if (!hop.silent && !hop.receipt_due && !hop.waiting.empty()) send_frame(rank, hop);
  }
  std::erase_if(hops_,
                [](const auto& hop) { return !hop.second.silent && !hop.second.receipt_due; });
}

void Relay::send_frame(int rank, Hop& hop) const {
  Encoded frame;
  for (; !hop.waiting.empty() && frame.size() < full_frame; hop.waiting.pop_front()) {
    append_parcel(frame, hop.sent.emplace_back(std::move(hop.waiting.front())));
  }
  hop.receipt_due = Clock::now() + time_for_receipt;
  hooks_.send(rank, frame);
}

bool Relay::busy() const {
  return courier_.busy() ||
         std::ranges::any_of(hops_, [](const auto& hop) { return !hop.second.silent; });
}

}  // namespace uvcoll::detail
