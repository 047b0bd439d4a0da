#include "launch/reception.hpp"

#include <algorithm>
#include <utility>

namespace uvcoll::detail {
namespace {

/// The rest wait in the listener's queue, where they take none of our descriptors.
constexpr std::size_t most_callers = 8;

}  // namespace

void Reception::watch(Interests& interests) const {
  if (callers_.size() < most_callers) interests.push_back({listener_});
  for (const Caller& caller : callers_) caller.channel.watch(interests);
}

bool Reception::backed_up() const { return std::ranges::any_of(callers_, &Caller::answered); }

void Reception::serve(const Admit& admit) {
  // To the end of the queue, since what a rank has said there must be known before its exit is.
  while (true) {
    accept_callers();
    const bool may_have_more = callers_.size() >= most_callers;
    answer_callers(admit);
    if (!may_have_more || callers_.size() >= most_callers) return;
  }
}

void Reception::accept_callers() {
  while (callers_.size() < most_callers) {
    Descriptor socket = accept_connection(*listener_);
    if (!socket) break;
    const pid_t process = process_behind(socket);
    callers_.push_back({Channel(share(std::move(socket))), process});
  }
}

void Reception::answer_callers(const Admit& admit) {
  callers_.splice(callers_.end(), waiting_);
  for (auto next = callers_.begin(); next != callers_.end();) {
    const auto caller = next++;
    if (!caller->answered) answer(*caller, admit);
    caller->channel.flush();
    if (caller->channel.ended() || (caller->answered && caller->channel.flushed())) {
      callers_.erase(caller);
    } else if (caller->request && !caller->answered) {
      waiting_.splice(waiting_.end(), callers_, caller);
    }
  }
}

void Reception::answer(Caller& caller, const Admit& admit) const try {
  if (!caller.request) {
    const std::optional<Channel::Frame> frame = caller.channel.receive();
    if (!frame) return;
    caller.request = read_request(*frame, world_);
  }
  const JoinRequest::Purpose purpose = caller.request->purpose;
  // A replacement that has died while it waited must not take the place of the next one.
  if (purpose == JoinRequest::Purpose::init && !caller.channel.receive() &&
      caller.channel.ended()) {
    return;
  }
  std::optional<RankSetup> setup = admit(*caller.request, caller.process);
  caller.answered = setup || purpose > JoinRequest::Purpose::regroup;
  if (setup) send_grant(caller.channel, std::move(*setup));
} catch (const Error& error) {
  caller.answered = true;
  caller.channel.send(static_cast<std::uint8_t>(HandoffKind::refusal), text_bytes(error.what()));
}

}  // namespace uvcoll::detail
