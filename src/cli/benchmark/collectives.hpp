#pragma once

// What can be timed, and how each call is counted.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <uvcoll/types.hpp>

namespace uvcoll::benchmark {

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
  sendrecv,             ///< To the right, from the left.
  all_reduce_many,      ///< Over a list of buffers.
  all_reduce_custom,    ///< With a sum of the caller's own.
  split,                ///< Even ranks from odd, each in reverse order.
  split_barrier_close,  ///< The whole life of a group of all ranks, in reverse order.
};

/// What a size covers: nothing, `count` elements, or `count` elements for each rank.
enum class Payload : std::uint8_t { none, whole, chunked };

struct Traits {
  std::string_view name;
  Payload payload = Payload::whole;
  /// How often (p-1)/p of the array crosses the busiest link, or 0 if all of it does, once.
  int ring_passes = 0;
  bool takes_op = false;
  bool takes_root = false;
  bool out_of_place = true;
  bool in_place = true;
};

/// In the order of `Collective`.
inline constexpr auto collectives = std::to_array<Traits>({
    {.name = "all_reduce", .ring_passes = 2, .takes_op = true},
    {.name = "reduce_scatter", .payload = Payload::chunked, .ring_passes = 1, .takes_op = true},
    {.name = "all_gather", .payload = Payload::chunked, .ring_passes = 1},
    {.name = "broadcast", .takes_root = true},
    {.name = "barrier", .payload = Payload::none, .in_place = false},
    {.name = "reduce", .takes_op = true, .takes_root = true},
    {.name = "gather", .payload = Payload::chunked, .ring_passes = 1, .takes_root = true},
    {.name = "scatter", .payload = Payload::chunked, .ring_passes = 1, .takes_root = true},
    {.name = "all_to_all", .payload = Payload::chunked, .ring_passes = 1, .in_place = false},
    {.name = "exclusive_scan", .takes_op = true},
    {.name = "sendrecv", .in_place = false},
    {.name = "all_reduce_many", .ring_passes = 2, .takes_op = true, .out_of_place = false},
    {.name = "all_reduce_custom", .ring_passes = 2, .out_of_place = false},
    {.name = "split", .payload = Payload::none, .in_place = false},
    {.name = "split_barrier_close", .payload = Payload::none, .in_place = false},
});

/// One collective at one size, the same on every rank.
struct Case {
  Collective collective = Collective::all_reduce;
  DType type = DType::float32;
  Op op = Op::sum;
  std::size_t count = 0;
  int root = 0;
  /// How many buffers `all_reduce_many` cuts the array into.
  int buffers = 200;
  bool in_place = false;

  [[nodiscard]] const Traits& traits() const {
    return collectives.at(static_cast<std::size_t>(collective));
  }

  /// The bytes that one more element of `count` adds to the size.
  [[nodiscard]] std::size_t unit_bytes(int world) const {
    const bool chunked = traits().payload == Payload::chunked;
    return size_of(type) * (chunked ? static_cast<std::size_t>(world) : 1);
  }

  [[nodiscard]] std::size_t bytes(int world) const { return count * unit_bytes(world); }

  /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
  [[nodiscard]] double bus_factor(int world) const {
    return traits().ring_passes == 0 ? 1.0 : traits().ring_passes * (world - 1.0) / world;
  }

  /// For when only one placement is timed. Out of place, a broadcast would add its root's copy.
  [[nodiscard]] bool prefers_in_place() const {
    return !traits().out_of_place || collective == Collective::broadcast;
  }
};

}  // namespace uvcoll::benchmark
