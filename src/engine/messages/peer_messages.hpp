#pragma once

#include <cstdint>
#include <optional>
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
  PeerMessages(EngineContext& context, GroupMembers& members, Receives& from_any, int peer);

  void post(Request& request);
  /// False if a message has matched it.
  bool cancel(Request& receive);

  // For `AnySource`.

  /// Reads until a message matches a receive from any rank, and says whether anything moved. If one
  /// of those is `newest`, it first gets a message that has come already.
  bool read_for_any(Request* newest);
  void prefetch() const { stream_.prefetch(); }
  [[nodiscard]] bool has_work() const { return listens() || !stream_.flushed(); }
  /// Whether the peer is closing, and all its messages have come.
  [[nodiscard]] bool has_sent_all() const { return last_message_ == inbox_.seen(); }
  [[nodiscard]] bool is_sending_to_itself() const { return outbox_.posted() != inbox_.seen(); }
  [[nodiscard]] std::optional<std::int64_t> unclaimed_tag() const { return inbox_.unclaimed_tag(); }

  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return outbox_.bytes_sent(); }

  /// Fills in the part about messages.
  void report(GroupStatus& status) const;
  /// Gives up on what a peer that is closing will never match.
  void on_status(const GroupStatus& status);

  Step advance() override;
  void add_waits(std::vector<LinkWait>& waits) const override;
  void abandon(const SharedFailure& failure) override;
  [[nodiscard]] bool is_sending() const noexcept { return outbox_.pending(); }
  [[nodiscard]] bool pending() const override { return inbox_.pending() || outbox_.pending(); }
  [[nodiscard]] std::uint64_t progress() const override { return stream_.progress() + given_up_; }
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] Duration timeout(Duration usual) const override;
  void on_stalled() override;

 private:
  template <class Visit>
  void for_each_request(Visit visit) const {
    inbox_.for_each_request(visit);
    outbox_.for_each_request(visit);
  }
  bool read_one();
  [[nodiscard]] bool listens() const { return inbox_.pending() || outbox_.listens(); }
  void give_up_unmatched_receives();
  void count_unflushed();
  [[nodiscard]] std::string describe(const Call& call) const;
  [[nodiscard]] Failure left_before(const std::string& call) const;

  EngineContext& context_;
  const Receives& from_any_;
  int peer_;
  MessageStream stream_;
  Outbox outbox_;
  Inbox inbox_;
  RequestQueue posted_;  // Not yet handed to either box.
  Call latest_{.kind = Kind::recv_any};
  std::optional<std::uint64_t> last_message_;  // Once the peer has said that it is closing.
  std::uint64_t given_up_ = 0;
  bool unflushed_ = false;
};

}  // namespace uvcoll::detail
