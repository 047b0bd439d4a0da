#include "launch/supervised_job.hpp"

#include <algorithm>
#include <utility>
#include <uvcoll/errors.hpp>

#include "transport/control/control_plane.hpp"

namespace uvcoll::detail {
namespace {

/// A dying process closes its socket a moment before its status is known.
constexpr std::chrono::milliseconds moment_of_dying{100};

}  // namespace

void SupervisedJob::attach(int rank, Descriptor control) {
  at(rank).control.attach(share(std::move(control)));
}

RankSetup SupervisedJob::admit(int rank) {
  if (!sockets_) sockets_.emplace(world());
  auto [setup, control] = sockets_->take(rank);
  attach(rank, std::move(control));
  at(rank).joined = true;
  return std::move(setup);
}

bool SupervisedJob::any_has_joined() const {
  return std::ranges::any_of(members_, &Member::joined);
}

bool SupervisedJob::over() const {
  return std::ranges::all_of(members_, [](const Member& member) {
    return member.joined && member.control.socket() == nullptr;
  });
}

void SupervisedJob::watch(Interests& interests) const {
  for (const Member& member : members_) member.control.watch(interests);
}

Deadline SupervisedJob::next_deadline() const {
  Deadline next;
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
        note_close(member);
        continue;
      }
      Notice notice = decode_notice(frame->payload, world());
      if (!std::holds_alternative<Joined>(notice)) return notice;
      member.joined = true;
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

void SupervisedJob::tell(int rank, const Notice& notice) {
  if (at(rank).closed) return;
  at(rank).control.send(static_cast<std::uint8_t>(FrameKind::notice), encode_notice(notice));
}

void SupervisedJob::tell_all(const Notice& notice) {
  for (int rank = 0; rank != world(); ++rank) tell(rank, notice);
}

void SupervisedJob::announce_departure(int rank) {
  Member& member = at(rank);
  if (member.joined && !std::exchange(member.departed, true)) tell_all(Departed{rank});
}

void SupervisedJob::announce_due_departures() {
  for (int rank = 0; rank != world(); ++rank) {
    if (expires(at(rank).departs_at)) announce_departure(rank);
  }
}

}  // namespace uvcoll::detail
