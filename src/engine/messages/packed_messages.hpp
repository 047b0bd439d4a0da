#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>

#include "base/bytes.hpp"
#include "engine/messages/envelope.hpp"
#include "engine/messages/varint.hpp"

namespace uvcoll::detail {

/// A body up to this size is worth packing with others. A larger one is better off by itself.
inline constexpr std::size_t tiny_body_limit = 128;

/// Messages that lie end to end in a block of memory that just fits them. A header takes about
/// 10 bytes here. Every change may move all the messages, so a block should stay short.
class PackedMessages {
 public:
  /// A message's tag and offsets, which hold until the next change.
  struct Entry {
    std::int64_t tag;
    std::size_t begin;
    std::size_t contents;
    std::size_t end;
  };

  explicit PackedMessages(std::pmr::memory_resource& memory) : memory_(memory) {}
  PackedMessages(const PackedMessages&) = delete;
  PackedMessages& operator=(const PackedMessages&) = delete;
  ~PackedMessages();

  /// In bytes.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// The message that begins at `offset`.
  [[nodiscard]] Entry at(std::size_t offset) const noexcept {
    const std::byte* next = data_ + offset;
    const auto tag = static_cast<std::int64_t>(take_varint(next));
    const std::size_t length = take_varint(next);
    const auto contents = static_cast<std::size_t>(next - data_);
    return {tag, offset, contents, contents + length};
  }

  /// Fills in `header`, and shows the body.
  Bytes unpack(const Entry& entry, MessageHeader& header) const noexcept;

  /// `header` is as it lies on the link.
  void insert(std::size_t offset, Bytes header, Bytes body);
  void erase(const Entry& entry) { splice(entry.begin, entry.end, 0); }
  /// Moves the messages of `other` that lie before `end` to the front of these.
  void take_front_of(PackedMessages& other, std::size_t end);

 private:
  std::byte* splice(std::size_t begin, std::size_t end, std::size_t room);

  std::pmr::memory_resource& memory_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace uvcoll::detail
