#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "engine/context.hpp"
#include "engine/group_members.hpp"
#include "engine/messages/message_stream.hpp"
#include "engine/messages/receives.hpp"
#include "engine/messages/unexpected_messages.hpp"

namespace uvcoll::detail {

/// The messages from one peer, matched by tag and in order with the receives for this peer or
/// for any, whichever was posted first.
class Inbox {
 public:
  Inbox(EngineContext& context, GroupMembers& members, MessageStream& stream, Receives& from_any,
        int peer);

  void post(Request& request);
  /// Gives a new receive its message, if that has come. No older receive can be waiting for that.
  bool deliver_unexpected(Request& receive);
  /// False if a message has matched it.
  bool cancel(Request& receive);
  /// Takes a header of any type but `grant` and `credit`. Its body must be read before the next.
  void on_header(const MessageHeader& header);
  /// A receive's posting leaves its grant to this, so that a send which follows goes first. Or the
  /// peer would start on its body, and its own grant would be stuck behind that.
  void send_grants() {
    if (!grants_due_.empty()) send_due_grants();
  }
  /// True unless part of a body is still to come.
  bool read_body();

  void fail_unmatched(const SharedFailure& failure);
  void abandon(const SharedFailure& failure);

  [[nodiscard]] bool pending() const noexcept { return unfinished_ != 0; }
  /// A receive that no message has come for, or null.
  [[nodiscard]] const Request* unmatched() const;
  template <class Visit>
  void for_each_request(Visit visit) const {
    for (const Request* receive : unmatched_.all()) visit(*receive);
    for (const auto& [id, receive] : granted_) visit(*receive);
    if (filling_ != nullptr) visit(*filling_);
  }
  /// The tag of some message that no receive has asked for.
  [[nodiscard]] std::optional<std::int64_t> unclaimed_tag() const {
    return unexpected_.lowest_tag();
  }
  /// How many messages have arrived, or have been announced.
  [[nodiscard]] std::uint64_t seen() const noexcept { return seen_; }
  /// No message before this one will be taken, unless another receive is posted.
  [[nodiscard]] std::uint64_t first_wanted() const;

 private:
  [[nodiscard]] Request* receive_for(std::int64_t tag) const;
  void match(Request& receive, const Envelope& envelope, std::span<const std::size_t> shape);
  void send_due_grants();
  void start_filling(Request& receive);
  void on_body(const Envelope& envelope);
  void deliver_late_body(std::uint64_t id);
  void on_arrived();
  void deliver(Request& receive, const UnexpectedMessages::Message& message);
  void make_room(Request& request, const Envelope& envelope, std::span<const std::size_t> shape);
  [[noreturn]] void refuse(const Call& receive, const Envelope& envelope) const;
  void return_credit(std::size_t cost);
  void finish(Request& request, const SharedFailure& failure = nullptr);

  EngineContext& context_;
  GroupMembers& members_;
  MessageStream& stream_;
  int peer_;

  Receives unmatched_;
  Receives& from_any_;
  UnexpectedMessages unexpected_;
  std::pmr::map<std::uint64_t, Request*> granted_;  // By message.
  std::vector<std::uint64_t> grants_due_;
  std::pmr::map<std::uint64_t, ByteBuffer> late_bodies_;  // Of announced messages with no receive.

  // The body being read goes to `filling_`; if it has no receive yet, to `arriving_` or among the
  // late.
  Request* filling_ = nullptr;
  std::uint64_t late_id_ = 0;
  bool is_arriving_ = false;
  UnexpectedMessages::Message arriving_;
  MutableBytes rest_of_body_;
  std::size_t left_to_unpack_ = 0;  // In its place, for a strided receive.

  std::size_t unfinished_ = 0;
  std::size_t credit_used_ = 0;
  std::size_t credit_to_return_ = 0;
  std::uint64_t seen_ = 0;
};

}  // namespace uvcoll::detail
