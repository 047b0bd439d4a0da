#include "launch/reception.hpp"

#include <algorithm>
#include <uvcoll/detail/codec.hpp>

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
  while (callers_.size() < most_callers) {
    Descriptor socket = accept_connection(*listener_);
    if (!socket) break;
    callers_.push_back({Channel(share(std::move(socket)))});
  }
  for (Caller& caller : callers_) {
    if (!caller.answered) answer(caller, admit);
    caller.channel.flush();
  }
  callers_.remove_if([](const Caller& caller) {
    return caller.channel.ended() || (caller.answered && caller.channel.flushed());
  });
}

void Reception::answer(Caller& caller, const Admit& admit) const try {
  const std::optional<Channel::Frame> request = caller.channel.receive();
  if (!request) return;
  caller.answered = true;
  Reader in(request->payload);
  const int rank = decode<int>(in);
  Reader::require(request->kind == static_cast<std::uint8_t>(HandoffKind::request) && rank >= 0 &&
                  rank < world_);
  send_grant(caller.channel, admit(rank, process_behind(*caller.channel.socket())));
} catch (const Error& error) {
  caller.answered = true;
  caller.channel.send(static_cast<std::uint8_t>(HandoffKind::refusal), text_bytes(error.what()));
}

}  // namespace uvcoll::detail
