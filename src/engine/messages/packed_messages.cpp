#include "engine/messages/packed_messages.hpp"

#include <array>
#include <cstring>
#include <uvcoll/detail/results.hpp>

#include "engine/messages/recycler.hpp"

// A message is its tag, the length of its contents, and those: the header's fields and the body.

namespace uvcoll::detail {
namespace {

constexpr std::size_t longest_fields = (6 + Array::max_dimensions) * longest_varint;

Bytes pack_fields(std::byte* to, const Envelope& envelope, Bytes shape) {
  std::byte* next = to;
  *next++ = static_cast<std::byte>(envelope.type);
  *next++ = static_cast<std::byte>(envelope.element_type);
  put_varint(next, static_cast<std::uint16_t>(envelope.dimensions + 1));  // So `flat` is 0.
  put_varint(next, envelope.element_bytes);
  put_varint(next, envelope.count);
  put_varint(next, envelope.id);
  for (; !shape.empty(); shape = shape.subspan(sizeof(std::size_t))) {
    put_varint(next, load<std::size_t>(shape.data()));
  }
  return {to, next};
}

std::size_t capacity_for(std::size_t size) { return Recycler::grains_in(size) * Recycler::grain; }

}  // namespace

PackedMessages::~PackedMessages() {
  if (size_ != 0) memory_.deallocate(data_, capacity_for(size_));
}

Bytes PackedMessages::unpack(const Entry& entry, MessageHeader& header) const noexcept {
  const std::byte* next = data_ + entry.contents;
  Envelope& envelope = header.envelope;
  envelope.tag = entry.tag;
  envelope.type = static_cast<Envelope::Type>(*next++);
  envelope.element_type = static_cast<DType>(*next++);
  envelope.dimensions = static_cast<std::uint16_t>(take_varint(next) - 1);
  envelope.element_bytes = static_cast<std::uint32_t>(take_varint(next));
  envelope.count = take_varint(next);
  envelope.id = take_varint(next);
  for (std::size_t i = 0; i != envelope.lengths(); ++i) header.lengths[i] = take_varint(next);
  return {next, data_ + entry.end};
}

void PackedMessages::insert(std::size_t offset, Bytes header, Bytes body) {
  const auto envelope = load<Envelope>(header.data());
  std::array<std::byte, longest_fields> buffer;
  const Bytes fields = pack_fields(buffer.data(), envelope, header.subspan(sizeof(Envelope)));
  const auto tag = static_cast<std::uint64_t>(envelope.tag);
  const std::size_t length = fields.size() + body.size();

  std::byte* to = splice(offset, offset, varint_size(tag) + varint_size(length) + length);
  put_varint(to, tag);
  put_varint(to, length);
  copy_bytes(to, fields);
  copy_bytes(to + fields.size(), body);
}

void PackedMessages::take_front_of(PackedMessages& other, std::size_t end) {
  copy_bytes(splice(0, 0, end), {other.data_, end});
  other.splice(0, end, 0);
}

/// Replaces the bytes from `begin` to `end` with `room` unwritten ones, and points to those.
std::byte* PackedMessages::splice(std::size_t begin, std::size_t end, std::size_t room) {
  const Bytes tail(data_ + end, size_ - end);
  const std::size_t size = begin + room + tail.size();
  if (capacity_for(size) != capacity_for(size_)) {
    std::byte* data = nullptr;
    if (size != 0) {
      data = static_cast<std::byte*>(memory_.allocate(capacity_for(size)));
      copy_bytes(data, {data_, begin});
      copy_bytes(data + begin + room, tail);
    }
    if (size_ != 0) memory_.deallocate(data_, capacity_for(size_));
    data_ = data;
  } else if (!tail.empty()) {
    std::memmove(data_ + begin + room, tail.data(), tail.size());
  }
  size_ = size;
  return data_ + begin;
}

}  // namespace uvcoll::detail
