#include "join/rendezvous/client.hpp"

#include <fmt/format.h>

#include <utility>
#include <uvcoll/errors.hpp>

#include "join/wait.hpp"

namespace uvcoll::detail {

RendezvousClient::RendezvousClient(JoiningRank& self, Socket socket)
    : self_(self), channel_(std::move(socket)) {
  self_.timer.restart();
  if (const auto address = own_address(*channel_.socket())) self_.add_proven(*address);
  send_seen_at(channel_);
}

Texts RendezvousClient::exchange(const std::string& mine) {
  send_item(channel_, ItemKind::text, encoded(mine));
  Texts texts;
  while (std::ssize(texts) < self_.world) {
    const Channel::Frame frame = next_item();
    if (is_item(frame, ItemKind::seen_at)) {
      self_.add_proven(item_in<IpAddress>(frame, ItemKind::seen_at));
    } else if (is_item(frame, ItemKind::missing)) {
      missing_ = item_in<std::string>(frame, ItemKind::missing);
    } else {
      const auto [reached_at, more] = item_in<TextsItem>(frame, ItemKind::texts);
      // A rank on the server's host has not used the network, but the others have shown the way.
      if (!own_address(*channel_.socket())) self_.proven = reached_at;
      texts.insert(texts.end(), more.begin(), more.end());
    }
  }
  missing_.clear();
  return texts;
}

/// Any but a refusal, which it throws.
Channel::Frame RendezvousClient::next_item() {
  const auto await = [this] { return await_frame(channel_, [this] { return keeps_waiting(); }); };
  std::optional<Channel::Frame> frame = await();
  if (!frame && channel_.ended()) throw PeerError(0, "rank 0 was gone before the job began");
  if (!frame) {
    throw TimeoutError(
        "rank 0 was reached, but has stopped answering, or has a longer join_timeout and is "
        "still waiting for other ranks");
  }
  if (!is_item(*frame, ItemKind::refusal)) return std::move(*frame);
  const auto refusal = item_in<RefusalItem>(*frame, ItemKind::refusal);
  await();  // Until the server has gone, or a new try could hear the same again.
  throw_refusal(refusal);
}

bool RendezvousClient::keeps_waiting() {
  channel_.check_health(self_.options.host_timeout);
  const auto explain = [this] {
    return missing_.empty() ? "rank 0, which it has reached, to say whether all ranks have come"
                            : fmt::format("{}, according to rank 0", missing_);
  };
  // Rank 0 began to wait first, so its own limit will end first, and it knows who is missing.
  return self_.timer.keeps_waiting(explain, std::chrono::seconds(2));
}

}  // namespace uvcoll::detail
