#include "transport/tcp/authenticating_listener.hpp"

#include <utility>

#include "transport/control/local_socket.hpp"

namespace uvcoll::detail {
namespace {

/// A rank that is too busy to answer in this time simply calls again.
constexpr std::chrono::seconds time_to_answer{10};
constexpr std::size_t spare_callers = 32;

}  // namespace

AuthenticatingListener::AuthenticatingListener(Descriptor listener, const Secret& secret, int rank,
                                               int world)
    : listener_(share(std::move(listener))),
      secret_(secret),
      rank_(rank),
      most_callers_(static_cast<std::size_t>(world) + spare_callers) {}

std::vector<AuthenticatedSocket> AuthenticatingListener::admit() {
  const auto now = Clock::now();
  // Only so many at a time, or a flood could push a rank out before it has had its turn.
  for (std::size_t taken = 0; taken != spare_callers / 2; ++taken) {
    Descriptor socket = accept_caller(*listener_);
    if (!socket) break;
    callers_.push_back(
        {Handshake::answer(std::move(socket), secret_, rank_), now + time_to_answer});
  }
  std::vector<AuthenticatedSocket> admitted;
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    Handshake& handshake = caller->handshake;
    const Handshake::Step step = handshake.advance();
    if (step == Handshake::Step::done)
      admitted.push_back({handshake.greeting(), handshake.socket()});
    const bool stays = step == Handshake::Step::pending && now < caller->deadline &&
                       callers_.size() <= most_callers_;
    caller = stays ? std::next(caller) : callers_.erase(caller);
  }
  return admitted;
}

void AuthenticatingListener::watch(Interests& interests) const {
  interests.push_back({listener_});
  for (const Caller& caller : callers_) interests.push_back({caller.handshake.socket()});
}

}  // namespace uvcoll::detail
