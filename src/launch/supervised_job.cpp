#include "launch/supervised_job.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>
#include <uvcoll/errors.hpp>

namespace uvcoll::detail {
namespace {

/// A dying process closes its socket a moment before its status is known.
constexpr std::chrono::milliseconds moment_of_dying{100};
/// For each rank of the job. To tell all of each departure would wake every rank once for each.
constexpr std::chrono::microseconds time_to_gather_departures{100};

static_assert(
    std::is_same_v<std::variant_alternative_t<std::to_integer<std::size_t>(failure_mark), Notice>,
                   Failure>);

}  // namespace

std::optional<int> SupervisedJob::rank_of(int origin) const {
  const auto found = std::ranges::lower_bound(origins_, origin);
  if (found == origins_.end() || *found != origin) return std::nullopt;
  return static_cast<int>(found - origins_.begin());
}

void SupervisedJob::attach(int rank, Descriptor control) {
  at(rank).control.attach({share(std::move(control))});
}

RankSetup SupervisedJob::admit(int rank) {
  if (!sockets_) sockets_.emplace(world());
  auto [setup, control] = sockets_->take(rank);
  attach(rank, std::move(control));
  at(rank).joined = true;
  return std::move(setup);
}

void SupervisedJob::give_up_on(int rank) { at(rank).has_ended = true; }

bool SupervisedJob::any_has_joined() const {
  return std::ranges::any_of(members_, &Member::joined);
}

bool SupervisedJob::over() const {
  return std::ranges::all_of(members_, [](const Member& member) {
    return (member.joined || member.has_ended) && member.control.socket() == nullptr;
  });
}

void SupervisedJob::watch(Interests& interests) const {
  for (const Member& member : members_) member.control.watch(interests);
}

Deadline SupervisedJob::next_deadline() const {
  Deadline next = announces_at_;
  for (const Member& member : members_) next = earlier(next, member.departs_at);
  return next;
}

void SupervisedJob::flush() {
  for (Member& member : members_) member.control.flush();
}

std::optional<Notice> SupervisedJob::receive(int rank) {
  Member& member = at(rank);
  try {
    while (const auto frame = member.control.receive()) {
      if (frame->kind == static_cast<std::uint8_t>(FrameKind::goodbye)) {
        member.said_goodbye = true;
        note_close(member);
        continue;
      }
      if (frame->kind == static_cast<std::uint8_t>(FrameKind::parcels)) {
        pass_on(rank, frame->payload);
        continue;
      }
      Notice notice = decode_notice(frame->payload, world());
      member.joined = member.joined || std::holds_alternative<Joined>(notice);
      return notice;
    }
  } catch (const Error&) {
    note_close(member);
    member.control = Channel();
    throw;
  }
  if (member.control.ended()) {
    note_close(member);
    member.control = Channel();
  }
  return std::nullopt;
}

void SupervisedJob::note_close(Member& member) {
  if (!std::exchange(member.closed, true)) member.departs_at = Clock::now() + moment_of_dying;
}

void SupervisedJob::pass_on(int rank, Bytes parcels) {
  for (const Parcel& parcel : parcels_in(parcels, world())) {
    Reader::require(parcel.from == rank);
    Encoded frame;
    append_parcel(frame, parcel);
    send(parcel.to, FrameKind::parcels, frame);
  }
}

void SupervisedJob::send(int rank, FrameKind kind, Bytes payload) {
  if (!at(rank).closed) at(rank).control.send(static_cast<std::uint8_t>(kind), payload);
}

void SupervisedJob::tell(int rank, const Notice& notice) {
  send(rank, FrameKind::notice, encode_notice(notice));
}

void SupervisedJob::fail(Failure failure) {
  if (failure_) return;
  const Encoded notice = encode_notice(failure);
  failure_ = std::move(failure);
  for (int rank = 0; rank != world(); ++rank) send(rank, FrameKind::notice, notice);
}

void SupervisedJob::announce_departure(int rank) {
  Member& member = at(rank);
  if (!member.joined || std::exchange(member.departed, true)) return;
  // A rank takes whatever its supervisor sends, so one address does for all.
  append_parcel(departures_, {Network::supervisor, 0, encode_notice(Departed{rank})});
  if (!announces_at_) announces_at_ = Clock::now() + world() * time_to_gather_departures;
}

void SupervisedJob::announce_due_departures() {
  for (int rank = 0; rank != world(); ++rank) {
    if (expires(at(rank).departs_at)) announce_departure(rank);
  }
  if (!expires(announces_at_)) return;
  for (int rank = 0; rank != world(); ++rank) send(rank, FrameKind::parcels, departures_);
  departures_.clear();
}

}  // namespace uvcoll::detail
