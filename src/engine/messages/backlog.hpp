#pragma once

#include <cstddef>
#include <list>
#include <memory_resource>

#include "base/bytes.hpp"
#include "engine/messages/envelope.hpp"
#include "engine/messages/packed_messages.hpp"
#include "engine/request.hpp"

namespace uvcoll::detail {

/// The messages that wait for room on a link, in order.
class Backlog {
 public:
  struct Front {
    Bytes body;
    Request* request;  // Null if the body is a copy.
  };

  /// Bodies that are not tiny go in `for_large`, and all else in `memory`.
  Backlog(std::pmr::memory_resource& memory, std::pmr::memory_resource& for_large)
      : memory_(memory), for_large_(for_large), blocks_(&memory) {}

  [[nodiscard]] bool empty() const noexcept { return blocks_.empty(); }

  void push_copy(Bytes header, Bytes body);
  /// Leaves `body`, which belongs to `request`, where it lies.
  void push_in_place(Bytes header, Bytes body, Request& request);

  /// Fills in the first message's `header`, and shows the rest until the next change.
  Front front(MessageHeader& header) const;
  /// Forgets the first message, and returns its request if it has one.
  Request* pop();

  template <class Visit>
  void for_each_request(Visit visit) const {
    for (const Block& block : blocks_) {
      if (block.request != nullptr) visit(*block.request);
    }
  }

 private:
  /// Any number of tiny messages, or one other.
  struct Block {
    explicit Block(std::pmr::memory_resource& memory) : messages(memory) {}

    PackedMessages messages;
    Bytes in_place;
    Request* request = nullptr;
  };

  Block& push_block(std::pmr::memory_resource& memory, Bytes header, Bytes body);

  std::pmr::memory_resource& memory_;
  std::pmr::memory_resource& for_large_;
  std::pmr::list<Block> blocks_;
  std::size_t first_ = 0;      // Where the first message begins in the first block.
  bool last_is_open_ = false;  // Whether the last block takes more tiny messages.
};

}  // namespace uvcoll::detail
