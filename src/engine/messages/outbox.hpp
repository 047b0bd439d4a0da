#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory_resource>

#include "engine/context.hpp"
#include "engine/group_members.hpp"
#include "engine/messages/message_stream.hpp"

namespace uvcoll::detail {

/// The messages to one peer. Small ones leave at once, under credit that bounds what the peer may
/// have to hold. The others are announced, and leave when their receive has been posted, or if they
/// are small, when there is credit again.
class Outbox {
 public:
  Outbox(EngineContext& context, GroupMembers& members, MessageStream& stream);

  void post(Request& request);
  void flush();
  void on_grant(std::uint64_t id);
  void on_credit(std::size_t bytes);
  void abandon(const SharedFailure& failure);

  /// Whether a grant is yet to come.
  [[nodiscard]] bool listens() const noexcept { return !announced_.empty(); }
  [[nodiscard]] bool pending() const noexcept { return unfinished_ != 0; }
  /// Whether the next small message might have to wait for credit.
  [[nodiscard]] bool low_on_credit() const noexcept { return credit_ < eager_limit; }
  /// The oldest send that waits for its receive, or null if that is not before message `end`.
  [[nodiscard]] const Request* oldest_unmatched(std::uint64_t end = UINT64_MAX) const;
  template <class Visit>
  void for_each_request(Visit visit) const {
    for (const auto& [id, message] : announced_) visit(*message.request);
    stream_.backlog().for_each_request(visit);
  }
  [[nodiscard]] std::uint64_t posted() const noexcept { return posted_; }
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }

 private:
  struct Announced {
    Envelope envelope;
    Request* request;
  };

  void finish(Request& request, const SharedFailure& failure = nullptr);

  EngineContext& context_;
  GroupMembers& members_;
  MessageStream& stream_;
  std::pmr::map<std::uint64_t, Announced> announced_;
  std::pmr::deque<std::uint64_t> awaiting_credit_;
  std::size_t credit_ = credit_window;
  std::size_t unfinished_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t bytes_sent_ = 0;
};

}  // namespace uvcoll::detail
