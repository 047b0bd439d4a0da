#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <optional>
#include <span>

#include "engine/context.hpp"
#include "engine/group_members.hpp"
#include "engine/messages/message_stream.hpp"
#include "engine/messages/unexpected_messages.hpp"

namespace uvcoll::detail {

/// The messages from one peer, matched with receives by tag and in order.
class Inbox {
 public:
  Inbox(EngineContext& context, GroupMembers& members, MessageStream& stream, int peer);

  void post(Request& request);
  /// Takes a header of type `eager`, `announce` or `body`. Its body must be read before the next.
  void on_header(const MessageHeader& header);
  /// True unless part of a body is still to come.
  bool read_body();

  void fail_unmatched(const SharedFailure& failure);
  void abandon(const SharedFailure& failure);

  [[nodiscard]] bool pending() const noexcept { return unfinished_ != 0; }
  /// A receive that no message has come for, or null.
  [[nodiscard]] const Request* unmatched() const;
  /// The tag of some message that no receive has asked for.
  [[nodiscard]] std::optional<std::int64_t> unclaimed_tag() const {
    return unexpected_.lowest_tag();
  }
  /// How many messages have arrived, or have been announced.
  [[nodiscard]] std::uint64_t seen() const noexcept { return seen_; }
  /// No message before this one will be taken, unless another receive is posted.
  [[nodiscard]] std::uint64_t first_wanted() const;

 private:
  using Receives = std::pmr::multimap<std::int64_t, Request*>;

  void match(Receives::iterator receive, const Envelope& envelope,
             std::span<const std::size_t> shape);
  void on_arrived();
  void deliver(Receives::iterator receive, const UnexpectedMessages::Message& message);
  void make_room(Request& request, const Envelope& envelope, std::span<const std::size_t> shape);
  void return_credit(std::size_t cost);
  void finish(Request& request, const SharedFailure& failure = nullptr);

  EngineContext& context_;
  GroupMembers& members_;
  MessageStream& stream_;
  int peer_;

  Receives unmatched_;  // By tag.
  UnexpectedMessages unexpected_;
  std::pmr::map<std::uint64_t, Request*> granted_;  // By message.

  // The body being read goes to `filling_`, or to `arriving_` if it has no receive yet.
  Request* filling_ = nullptr;
  bool is_arriving_ = false;
  UnexpectedMessages::Message arriving_;
  MutableBytes rest_of_body_;

  std::size_t unfinished_ = 0;
  std::size_t credit_used_ = 0;
  std::size_t credit_to_return_ = 0;
  std::uint64_t seen_ = 0;
};

}  // namespace uvcoll::detail
