#include "engine/messages/unexpected_messages.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace uvcoll::detail {
namespace {

// Longer blocks would take longer to scan, and shorter ones would need a larger index.
constexpr std::size_t split_above_bytes = 512;
constexpr std::size_t merge_up_to_bytes = 384;

std::size_t body_bytes(const Envelope& envelope) {
  return envelope.type == Envelope::Type::eager ? envelope.bytes() : 0;
}

bool has_large_body(const Envelope& envelope) { return body_bytes(envelope) > tiny_body_limit; }

/// The offset of the first message that `is_past` holds for, or of the end.
template <class Predicate>
std::size_t offset_of_first(const PackedMessages& messages, Predicate is_past) {
  std::size_t offset = 0;
  while (offset != messages.size()) {
    const PackedMessages::Entry entry = messages.at(offset);
    if (is_past(entry.tag)) break;
    offset = entry.end;
  }
  return offset;
}

}  // namespace

MutableBytes UnexpectedMessages::Message::start(const MessageHeader& header) {
  header_.envelope = header.envelope;
  std::ranges::copy(header.shape(), header_.lengths.begin());
  const std::size_t bytes = body_bytes(header.envelope);
  if (!has_large_body(header.envelope)) return std::span(tiny_body_).first(bytes);
  large_body_ = ByteBuffer(bytes, for_large_);
  return large_body_.bytes();
}

Bytes UnexpectedMessages::Message::body() const noexcept {
  if (has_large_body(header_.envelope)) return large_body_.bytes();
  return std::span(tiny_body_).first(body_bytes(header_.envelope));
}

std::optional<std::int64_t> UnexpectedMessages::lowest_tag() const {
  return empty() ? std::nullopt : std::optional(blocks_.begin()->second.messages.at(0).tag);
}

void UnexpectedMessages::add(Message& message) {
  Envelope& envelope = message.header_.envelope;
  Bytes body;
  if (has_large_body(envelope)) {
    large_bodies_.emplace(envelope.id, std::move(message.large_body_));
  } else if (envelope.type == Envelope::Type::eager) {
    body = message.body();
    envelope.id = 0;  // Nothing will ask for it, and 0 packs best.
  }

  auto block = blocks_.upper_bound(envelope.tag);
  if (block == blocks_.end()) block = blocks_.emplace_hint(block, INT64_MAX, memory_);
  auto& [messages, append_from] = block->second;
  const auto is_past = [&](std::int64_t tag) { return tag > envelope.tag; };
  const std::size_t offset =
      is_past(append_from) ? offset_of_first(messages, is_past) : messages.size();
  if (offset == messages.size()) append_from = envelope.tag;
  messages.insert(offset, message.header_.bytes(), body);
  if (messages.size() > split_above_bytes) split(block);
}

bool UnexpectedMessages::take(std::int64_t tag, Message& message) {
  // The first of these blocks may have only lower tags. The second cannot.
  for (auto block = blocks_.lower_bound(tag); block != blocks_.end(); ++block) {
    PackedMessages& messages = block->second.messages;
    const auto offset = offset_of_first(messages, [&](std::int64_t other) { return other >= tag; });
    if (offset == messages.size()) continue;
    const PackedMessages::Entry entry = messages.at(offset);
    if (entry.tag != tag) break;

    copy_bytes(message.tiny_body_.data(), messages.unpack(entry, message.header_));
    if (const Envelope& envelope = message.header_.envelope; has_large_body(envelope)) {
      message.large_body_ = std::move(large_bodies_.extract(envelope.id).mapped());
    }
    messages.erase(entry);
    merge_or_drop(block);
    return true;
  }
  return false;
}

/// Moves the first half of a block to a new one.
void UnexpectedMessages::split(Blocks::iterator block) {
  PackedMessages& messages = block->second.messages;
  PackedMessages::Entry last_moved = messages.at(0);
  if (last_moved.end == messages.size()) return;
  while (messages.at(last_moved.end).end <= messages.size() / 2) {
    last_moved = messages.at(last_moved.end);
  }
  const auto front = blocks_.emplace_hint(block, last_moved.tag, memory_);
  front->second.messages.take_front_of(messages, last_moved.end);
}

/// Keeps a block that has shrunk from costing more in the index than it holds.
void UnexpectedMessages::merge_or_drop(Blocks::iterator block) {
  const auto merge = [this](Blocks::iterator first, Blocks::iterator second) {
    PackedMessages& from = first->second.messages;
    PackedMessages& to = second->second.messages;
    if (from.size() + to.size() > merge_up_to_bytes) return;
    to.take_front_of(from, from.size());
    blocks_.erase(first);
  };
  if (block->second.messages.size() == 0) {
    blocks_.erase(block);
    return;
  }
  if (block != blocks_.begin()) merge(std::prev(block), block);
  if (const auto next = std::next(block); next != blocks_.end()) merge(block, next);
}

}  // namespace uvcoll::detail
