#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <optional>

#include "base/byte_buffer.hpp"
#include "base/bytes.hpp"
#include "engine/messages/envelope.hpp"
#include "engine/messages/packed_messages.hpp"

namespace uvcoll::detail {

/// The messages from one peer that came before their receives, by tag and in order.
///
/// They are sorted by tag and cut into short blocks, and only the blocks are indexed. So a tag
/// costs no memory of its own, and finding one takes a search of the index and a short scan.
class UnexpectedMessages {
 public:
  /// A message on its way in or out.
  class Message {
   public:
    explicit Message(std::pmr::memory_resource& for_large) : for_large_(for_large) {}

    /// Becomes the message that `header` begins, and returns the room for its body.
    MutableBytes start(const MessageHeader& header);

    [[nodiscard]] const MessageHeader& header() const noexcept { return header_; }
    [[nodiscard]] Bytes body() const noexcept;

   private:
    friend UnexpectedMessages;

    std::pmr::memory_resource& for_large_;
    MessageHeader header_;
    std::array<std::byte, tiny_body_limit> tiny_body_;
    ByteBuffer large_body_;
  };

  /// Bodies that are not tiny stay where their `Message` put them, and are indexed in
  /// `for_large`. All else goes in `memory`.
  UnexpectedMessages(std::pmr::memory_resource& memory, std::pmr::memory_resource& for_large)
      : memory_(memory), blocks_(&memory), large_bodies_(&for_large) {}

  [[nodiscard]] bool empty() const noexcept { return blocks_.empty(); }
  [[nodiscard]] std::optional<std::int64_t> lowest_tag() const;

  /// Takes `message`, which may then be started again.
  void add(Message& message);
  /// Moves the oldest message with this tag to `message`, if there is one. The id of an eager
  /// message is not kept.
  bool take(std::int64_t tag, Message& message);

 private:
  struct Block {
    explicit Block(std::pmr::memory_resource& memory) : messages(memory) {}

    PackedMessages messages;
    std::int64_t append_from = INT64_MAX;  // No tag here is greater, which saves most scans.
  };

  /// A block's key is no less than any tag in it, and no greater than any in the next.
  using Blocks = std::pmr::multimap<std::int64_t, Block>;

  void split(Blocks::iterator block);
  void merge_or_drop(Blocks::iterator block);

  std::pmr::memory_resource& memory_;
  Blocks blocks_;
  std::pmr::map<std::uint64_t, ByteBuffer> large_bodies_;  // By id.
};

}  // namespace uvcoll::detail
