#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "engine/call_queue.hpp"
#include "engine/group_members.hpp"
#include "engine/messages/peer_messages.hpp"
#include "engine/notices.hpp"

namespace uvcoll::detail {

/// This rank's side of one group: its collectives, and its messages with each member.
class Group {
 public:
  Group(EngineContext& context, GroupMembers members)
      : context_(context),
        members_(std::move(members)),
        collectives_(context, members_),
        messages_(members_.job_ranks.size()) {}

  GroupMembers& members() noexcept { return members_; }
  CallQueue& collectives() noexcept { return collectives_; }

  PeerMessages& messages(int member) {
    auto& slot = messages_[static_cast<std::size_t>(member)];
    if (!slot) slot = std::make_unique<PeerMessages>(context_, members_, member);
    return *slot;
  }

  [[nodiscard]] std::uint64_t bytes_sent() const {
    std::uint64_t bytes = collectives_.bytes_sent();
    for (const auto& peer : messages_) {
      if (peer) bytes += peer->bytes_sent();
    }
    return bytes;
  }

  /// The answer to a query from a job-wide rank, which need not be a member.
  [[nodiscard]] GroupStatus report(int asker, std::uint64_t sequence) const {
    GroupStatus status;
    status.closing = members_.closing;
    collectives_.report(sequence, status);
    if (const PeerMessages* peer = messages_at(member_of(asker))) peer->report(status);
    return status;
  }

  void on_status(int answerer, const Status& status) {
    const std::size_t member = member_of(answerer);
    if (member == members_.job_ranks.size()) return;
    collectives_.on_status(static_cast<int>(member), status);
    if (PeerMessages* peer = messages_at(member)) peer->on_status(status.group);
  }

 private:
  [[nodiscard]] std::size_t member_of(int job_rank) const {
    const auto& ranks = members_.job_ranks;
    return static_cast<std::size_t>(std::ranges::find(ranks, job_rank) - ranks.begin());
  }

  [[nodiscard]] PeerMessages* messages_at(std::size_t member) const {
    return member < messages_.size() ? messages_[member].get() : nullptr;
  }

  EngineContext& context_;
  GroupMembers members_;
  CallQueue collectives_;
  std::vector<std::unique_ptr<PeerMessages>> messages_;
};

}  // namespace uvcoll::detail
