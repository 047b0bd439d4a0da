#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/activity.hpp"
#include "engine/messages/inbox.hpp"
#include "engine/messages/message_stream.hpp"
#include "engine/messages/outbox.hpp"
#include "engine/notices.hpp"

namespace uvcoll::detail {

/// A group's messages to and from one peer. Its link is read only while something here depends on
/// it, so a sender that runs ahead fills its own memory and not the receiver's.
class PeerMessages final : public Activity {
 public:
  PeerMessages(EngineContext& context, GroupMembers& members, int peer);

  void post(Request& request);

  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return outbox_.bytes_sent(); }

  /// Fills in the part about messages.
  void report(GroupStatus& status) const;
  /// Gives up on what a peer that is closing will never match.
  void on_status(const GroupStatus& status);

  Step advance() override;
  void add_waits(std::vector<LinkWait>& waits) const override;
  void abandon(const SharedFailure& failure) override;
  [[nodiscard]] bool pending() const override { return inbox_.pending() || outbox_.pending(); }
  [[nodiscard]] std::uint64_t progress() const override { return stream_.progress() + given_up_; }
  [[nodiscard]] std::string describe() const override;
  void on_stalled() override;

 private:
  bool read_one();
  [[nodiscard]] bool listens() const { return inbox_.pending() || outbox_.listens(); }
  void give_up_unmatched_receives();
  void count_unflushed();
  [[nodiscard]] std::string describe(const Call& call) const;
  [[nodiscard]] Failure left_before(const std::string& call) const;

  EngineContext& context_;
  int peer_;
  MessageStream stream_;
  Outbox outbox_;
  Inbox inbox_;
  RequestQueue posted_;  // Not yet handed to either box.
  Call latest_;
  std::uint64_t given_up_ = 0;
  bool unflushed_ = false;
};

}  // namespace uvcoll::detail
