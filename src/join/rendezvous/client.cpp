#include "join/rendezvous/client.hpp"

#include <utility>
#include <uvcoll/errors.hpp>

#include "join/wait.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {

using namespace std::chrono_literals;

Dialed dial(const JoiningRank& self, const std::vector<Dialer::Route>& routes) {
  Dialer dialer(routes, self.key, {.from = self.rank, .world = self.world}, self.host_timeout);
  Dialer::Result result = dialer.advance();
  for (; result == Dialer::Result::pending && !self.overdue(); result = dialer.advance()) {
    Interests interests;
    dialer.watch(interests);
    wait_for(interests, self.time_left(20ms));
  }
  return {result, dialer.socket()};
}

RendezvousClient::RendezvousClient(JoiningRank& self, SharedDescriptor socket)
    : self_(self), channel_(std::move(socket)) {
  // Rank 0 was there by now, so its own limit will end first, and it knows who is missing.
  self_.start_waiting(2s);
  if (const auto address = own_address(*channel_.socket())) self_.proven.push_back(*address);
}

Texts RendezvousClient::exchange(const std::string& mine) {
  send_item(channel_, ItemKind::text, encoded(mine));
  Texts texts;
  while (std::ssize(texts) < self_.world) {
    const std::optional<Channel::Frame> frame = await_frame(channel_, self_.deadline);
    if (!frame && channel_.ended()) throw PeerError(0, "rank 0 was gone before the job began");
    if (!frame) {
      throw TimeoutError(
          "rank 0 was reached, but has stopped answering, or has a longer join_timeout and is "
          "still waiting for other ranks");
    }
    if (frame->kind == static_cast<std::uint8_t>(ItemKind::refusal)) {
      const auto refusal = item_in<RefusalItem>(*frame, ItemKind::refusal);
      // Until the server has gone, or a new try could hear the same again.
      await_frame(channel_, self_.deadline);
      throw_refusal(refusal);
    }
    const auto [reached_at, more] = item_in<TextsItem>(*frame, ItemKind::texts);
    // A rank on the server's host has not used the network, but the others have shown the way.
    if (self_.proven.empty()) self_.proven = reached_at;
    texts.insert(texts.end(), more.begin(), more.end());
  }
  return texts;
}

}  // namespace uvcoll::detail
