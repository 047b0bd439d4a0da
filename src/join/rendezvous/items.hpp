#pragma once

// What the rendezvous's server and clients send each other. In each round:
//
//   client:  its text
//   server:  all the texts, once it has them, in as many items as they need
//
// Over TCP each first says at which address it sees the other. At any point the server may say who
// is missing, or send a refusal, which every rank then throws.

#include <cstdint>
#include <string>
#include <tuple>
#include <uvcoll/detail/codec.hpp>
#include <uvcoll/errors.hpp>

#include "base/encoded.hpp"
#include "join/texts.hpp"
#include "transport/control/channel.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {

/// A refusal is the same in every version, so that a differing version can be named.
enum class ItemKind : std::uint8_t { text, texts, seen_at, missing, refusal };
enum class Refusal : std::uint8_t { mismatch, timeout, damage };

using TextsItem = std::tuple<IpAddresses, Texts>;  // First, where the server has been reached.
using RefusalItem = std::tuple<Refusal, std::string>;

inline constexpr std::size_t texts_per_item = 1024;
static_assert(texts_per_item * (longest_text + 64) < Channel::max_frame_bytes);

inline void send_item(Channel& channel, ItemKind item, Bytes bytes) {
  channel.send(static_cast<std::uint8_t>(item), bytes);
}

/// Tells the other end of a TCP connection where it seems to be, which differs behind a NAT.
inline void send_seen_at(Channel& channel) {
  if (const auto address = peer_address(*channel.socket())) {
    send_item(channel, ItemKind::seen_at, encoded(IpAddress{address->bytes}));
  }
}

inline bool is_item(const Channel::Frame& frame, ItemKind item) {
  return frame.kind == static_cast<std::uint8_t>(item);
}

template <class T>
T item_in(const Channel::Frame& frame, ItemKind item) {
  Reader::require(is_item(frame, item));
  Reader in(frame.payload);
  return decode<T>(in);
}

[[noreturn]] inline void throw_refusal(const RefusalItem& refusal) {
  const auto& [kind, reason] = refusal;
  if (kind == Refusal::timeout) throw TimeoutError(reason);
  if (kind == Refusal::mismatch) throw MismatchError(reason);
  throw Error(reason);
}

}  // namespace uvcoll::detail
