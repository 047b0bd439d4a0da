#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "engine/call_queue.hpp"
#include "engine/group_members.hpp"
#include "engine/messages/any_source.hpp"
#include "engine/messages/group_messages.hpp"
#include "engine/notices.hpp"

namespace uvcoll::detail {

/// This rank's side of one group: its collectives and its messages.
class Group {
 public:
  Group(EngineContext& context, GroupMembers members, BusyList& busy)
      : members_(std::move(members)),
        collectives_(context, members_),
        messages_(context, members_),
        any_source_(context, members_, messages_, busy) {}

  GroupMembers& members() noexcept { return members_; }
  CallQueue& collectives() noexcept { return collectives_; }
  PeerMessages& messages(int member) { return messages_.with(member); }
  AnySource& any_source() noexcept { return any_source_; }

  [[nodiscard]] std::uint64_t bytes_sent() const {
    return collectives_.bytes_sent() + messages_.bytes_sent();
  }

  /// Whether no peer would miss anything but its close, if this rank left now.
  [[nodiscard]] bool may_leave() const {
    return collectives_.has_only_closes() && !messages_.is_sending();
  }

  /// False if a message has matched it.
  bool cancel(Request& receive) {
    return receive.call.kind == Kind::recv_any ? any_source_.cancel(receive)
                                               : messages(receive.call.peer).cancel(receive);
  }

  /// The answer to a query from a job-wide rank, which need not be a member.
  [[nodiscard]] GroupStatus report(int asker, std::uint64_t sequence) const {
    GroupStatus status;
    status.closing = members_.closing;
    collectives_.report(sequence, status);
    const int member = member_of(asker);
    if (member == members_.world()) return status;
    if (const PeerMessages* peer = messages_.find(member)) peer->report(status);
    return status;
  }

  void on_status(int answerer, const Status& status) {
    const int member = member_of(answerer);
    if (member == members_.world()) return;
    collectives_.on_status(member, status);
    if (PeerMessages* peer = messages_.find(member)) peer->on_status(status.group);
    any_source_.on_status();
  }

 private:
  [[nodiscard]] int member_of(int job_rank) const {
    const auto& ranks = members_.job_ranks;
    return static_cast<int>(std::ranges::find(ranks, job_rank) - ranks.begin());
  }

  GroupMembers members_;
  CallQueue collectives_;
  GroupMessages messages_;
  AnySource any_source_;
};

}  // namespace uvcoll::detail
