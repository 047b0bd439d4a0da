#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/messages/peer_messages.hpp"
#include "engine/messages/receives.hpp"

namespace uvcoll::detail {

/// A group's messages with each member, made on first use, and the receives that any may match.
class GroupMessages {
 public:
  GroupMessages(EngineContext& context, GroupMembers& members)
      : from_any(context.recycler),
        context_(context),
        members_(members),
        peers_(members.job_ranks.size()) {}

  PeerMessages& with(int member) {
    auto& slot = peers_[static_cast<std::size_t>(member)];
    if (!slot) [[unlikely]] {
      slot = std::make_unique<PeerMessages>(context_, members_, from_any, member);
    }
    return *slot;
  }

  /// Null before its first use.
  [[nodiscard]] PeerMessages* find(int member) const {
    return peers_[static_cast<std::size_t>(member)].get();
  }

  [[nodiscard]] std::uint64_t bytes_sent() const {
    std::uint64_t bytes = 0;
    for (const auto& peer : peers_) bytes += peer ? peer->bytes_sent() : 0;
    return bytes;
  }

  [[nodiscard]] bool is_sending() const {
    for (const auto& peer : peers_) {
      if (peer && peer->is_sending()) return true;
    }
    return members_.unflushed_outboxes != 0;
  }

  Receives from_any;

 private:
  EngineContext& context_;
  GroupMembers& members_;
  std::vector<std::unique_ptr<PeerMessages>> peers_;
};

}  // namespace uvcoll::detail
