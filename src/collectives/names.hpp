#pragma once

// The spellings of the public enumerations, for messages, flags and environment variables.

#include <uvcoll/detail/call.hpp>
#include <uvcoll/options.hpp>
#include <uvcoll/types.hpp>

#include "base/enum_names.hpp"

namespace uvcoll::detail {

// GCC would give each the visibility of its enumeration, and export it.
template <>
[[gnu::visibility("hidden")]] inline constexpr auto names<DType> =
    name_list("float32", "float64", "float16", "bfloat16", "int8", "int16", "int32", "int64",
              "uint8", "uint16", "uint32", "uint64");
template <>
[[gnu::visibility("hidden")]] inline constexpr auto names<Op> =
    name_list("sum", "mean", "prod", "min", "max", "bit_and", "bit_or", "bit_xor");
template <>
[[gnu::visibility("hidden")]] inline constexpr auto names<Mode> =
    name_list("concurrent", "even_odd", "send_first");
template <>
[[gnu::visibility("hidden")]] inline constexpr auto names<Algorithm> =
    name_list("automatic", "ring", "direct", "halving_doubling", "tree");
template <>
[[gnu::visibility("hidden")]] inline constexpr auto names<Transport> =
    name_list("automatic", "pipe", "shm", "tcp");
template <>
[[gnu::visibility("hidden")]] inline constexpr auto names<Wait> =
    name_list("adaptive", "spin", "sleep");
template <>
[[gnu::visibility("hidden")]] inline constexpr auto names<Order> = name_list("ring", "pairwise");
template <>
[[gnu::visibility("hidden")]] inline constexpr auto names<Kind> =
    name_list("all_reduce", "reduce_scatter", "all_gather", "broadcast", "barrier", "reduce",
              "gather", "scatter", "all_to_all", "exclusive_scan", "inclusive_scan", "split",
              "close", "send", "recv", "recv_any");

}  // namespace uvcoll::detail
