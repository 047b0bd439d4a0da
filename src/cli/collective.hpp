#pragma once

// What `uvcoll bench` can time, and how each call is counted.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <uvcoll/types.hpp>

namespace uvcoll::cli {

enum class Collective : std::uint8_t {
  all_reduce,
  reduce_scatter,
  all_gather,
  broadcast,
  barrier,
  reduce,
  gather,
  scatter,
  all_to_all,
  exclusive_scan,
  sendrecv,
  all_reduce_many,
  all_reduce_custom,
  split,
};

/// What a row's size and count mean.
enum class Payload : std::uint8_t {
  none,
  whole,    ///< `count` elements.
  chunked,  ///< `count` elements for each rank.
};

struct Traits {
  std::string_view name;
  Payload payload = Payload::whole;
  /// How often (p-1)/p of the array crosses the busiest link, or 0 if all of it does, once.
  int ring_passes = 0;
  bool takes_op = false;
  bool out_of_place = true;
  bool in_place = true;
};

/// In the order of `Collective`.
inline constexpr auto collective_traits = std::to_array<Traits>({
    {.name = "all_reduce", .ring_passes = 2, .takes_op = true},
    {.name = "reduce_scatter", .payload = Payload::chunked, .ring_passes = 1, .takes_op = true},
    {.name = "all_gather", .payload = Payload::chunked, .ring_passes = 1},
    {.name = "broadcast"},
    {.name = "barrier", .payload = Payload::none, .in_place = false},
    {.name = "reduce", .takes_op = true},
    {.name = "gather", .payload = Payload::chunked, .ring_passes = 1},
    {.name = "scatter", .payload = Payload::chunked, .ring_passes = 1},
    {.name = "all_to_all", .payload = Payload::chunked, .ring_passes = 1, .in_place = false},
    {.name = "exclusive_scan", .takes_op = true},
    {.name = "sendrecv", .in_place = false},
    {.name = "all_reduce_many", .ring_passes = 2, .takes_op = true, .out_of_place = false},
    {.name = "all_reduce_custom", .ring_passes = 2, .out_of_place = false},
    {.name = "split", .payload = Payload::none, .in_place = false},
});

constexpr const Traits& traits_of(Collective collective) {
  return collective_traits.at(static_cast<std::size_t>(collective));
}

/// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
constexpr double bus_factor(Collective collective, int world) {
  const int passes = traits_of(collective).ring_passes;
  return passes == 0 ? 1.0 : passes * (world - 1.0) / world;
}

/// One call to time.
struct Trial {
  Collective collective = Collective::all_reduce;
  DType type = DType::float32;
  Op op = Op::sum;
  std::size_t count = 0;
  int root = 0;
  /// How many buffers `all_reduce_many` cuts the array into.
  int buffers = 200;
  bool in_place = false;

  /// The bytes that one more element of `count` adds to the row's size.
  [[nodiscard]] std::size_t unit_bytes(int world) const {
    const bool chunked = traits_of(collective).payload == Payload::chunked;
    return size_of(type) * (chunked ? static_cast<std::size_t>(world) : 1);
  }

  [[nodiscard]] std::size_t bytes(int world) const { return count * unit_bytes(world); }

  [[nodiscard]] std::string_view type_name() const {
    return traits_of(collective).payload == Payload::none ? "none" : to_string(type);
  }

  [[nodiscard]] std::string_view op_name() const {
    if (collective == Collective::all_reduce_custom) return "custom";
    return traits_of(collective).takes_op ? to_string(op) : "none";
  }
};

}  // namespace uvcoll::cli
