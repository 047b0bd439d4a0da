#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <string>
#include <type_traits>
#include <uvcoll/detail/call.hpp>
#include <uvcoll/options.hpp>

namespace uvcoll::detail {

/// The options that shape plans, and so must be alike on all ranks. They share one byte.
struct Tuning {
  Mode mode : 2 = Mode::concurrent;
  Algorithm algorithm : 3 = Algorithm::automatic;
  Transport transport : 2 = Transport::automatic;
  Order order : 1 = Order::ring;
};

/// All that ranks must agree on about a collective. It is the first thing that a call writes on
/// each link, so a mismatch shows before any payload is used, at no extra round trip.
struct Signature {
  /// For `count`: an owning call whose lengths are exchanged first.
  static constexpr std::uint64_t exchanged_count = std::numeric_limits<std::uint64_t>::max();
  /// For `count`: a call whose count is a matter between each pair of ranks.
  static constexpr std::uint64_t pairwise_count = exchanged_count - 1;

  std::uint64_t sequence = 0;  // The call's number in its group, from 1.
  std::uint64_t count = 0;     // For `close`, a digest of all the calls before it.
  std::uint32_t element_bytes = 0;
  std::uint32_t layout = 0;  // A digest of counts per rank, where they are not the even cut.
  std::int32_t root = 0;
  Kind kind = Kind::barrier;
  DType type = opaque_type;
  Op op = Op::sum;
  Tuning tuning{};

  [[nodiscard]] Element element() const noexcept { return {element_bytes, type}; }

  friend bool operator==(const Signature& a, const Signature& b) noexcept {
    return std::memcmp(&a, &b, sizeof(Signature)) == 0;
  }
};

static_assert(sizeof(Signature) == 32 && std::has_unique_object_representations_v<Signature>);

/// Folds `value` into a running digest.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t value) noexcept {
  const std::uint64_t product = (digest ^ value) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 29U);
}

constexpr bool is_scan(Kind kind) noexcept {
  return kind == Kind::exclusive_scan || kind == Kind::inclusive_scan;
}

constexpr bool reduces(Kind kind) noexcept {
  return kind == Kind::all_reduce || kind == Kind::reduce_scatter || kind == Kind::reduce ||
         is_scan(kind);
}

constexpr bool is_message(Kind kind) noexcept { return kind >= Kind::send; }
constexpr bool is_receive(Kind kind) noexcept { return kind >= Kind::recv; }

constexpr bool has_root(Kind kind) noexcept {
  return kind == Kind::broadcast || kind == Kind::reduce || kind == Kind::gather ||
         kind == Kind::scatter;
}

/// "float32", or "24-byte values".
std::string describe(Element element);

/// "all_reduce(1000 float32, sum)".
std::string describe(const Signature& call);

}  // namespace uvcoll::detail
