#pragma once

// What the rendezvous's server and clients send each other. In each round:
//
//   client:  its text
//   server:  all the texts, once it has them, in as many items as they need
//
// At any point the server may send a refusal instead, which every rank then throws.

#include <cstdint>
#include <string>
#include <tuple>
#include <uvcoll/detail/codec.hpp>
#include <uvcoll/errors.hpp>

#include "join/texts.hpp"
#include "transport/control/channel.hpp"

namespace uvcoll::detail {

/// A refusal is the same in every version, so that a differing version can be named.
enum class ItemKind : std::uint8_t { text, texts, refusal = 4 };

using TextsItem = std::tuple<IpAddresses, Texts>;  // First, where the server has been reached.
using RefusalItem = std::tuple<std::uint8_t, std::string>;  // Whether it is a timeout, and why.

inline constexpr std::size_t texts_per_item = 1024;
static_assert(texts_per_item * (longest_text + 64) < Channel::max_frame_bytes);

template <class T>
Encoded encoded(const T& value) {
  Encoded bytes;
  encode(bytes, value);
  return bytes;
}

inline void send_item(Channel& channel, ItemKind item, Bytes bytes) {
  channel.send(static_cast<std::uint8_t>(item), bytes);
}

template <class T>
T item_in(const Channel::Frame& frame, ItemKind item) {
  Reader::require(frame.kind == static_cast<std::uint8_t>(item));
  Reader in(frame.payload);
  return decode<T>(in);
}

[[noreturn]] inline void throw_refusal(const RefusalItem& refusal) {
  const auto& [timed_out, reason] = refusal;
  if (timed_out != 0) throw TimeoutError(reason);
  throw MismatchError(reason);
}

}  // namespace uvcoll::detail
