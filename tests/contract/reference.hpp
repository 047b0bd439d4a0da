#pragma once

// What a reduction must yield, worked out serially and with none of the library's arithmetic.

#include <cstddef>
#include <cstdint>
#include <span>
#include <uvcoll/array.hpp>
#include <vector>

namespace contract {

enum class Values : std::uint8_t {
  any,    // Floats whose sum depends on the order, and integers that overflow.
  exact,  // Floats that give the same bits in any order.
};

/// When sums of 16-bit floats are rounded.
enum class Rounding : std::uint8_t { once, each_hop };

bool is_float(uvcoll::DType type);
std::vector<uvcoll::DType> all_types();
std::vector<uvcoll::Op> ops_for(uvcoll::DType type);

/// A flat array for each rank.
std::vector<uvcoll::Array> random_inputs(uvcoll::DType type, std::size_t count, int world,
                                         Values values, std::uint64_t seed);
/// A flat array of a floating-point type.
uvcoll::Array floats_as(uvcoll::DType type, const std::vector<float>& values);
uvcoll::Array reduce_in_ring_order(std::span<const uvcoll::Array> inputs, uvcoll::Op op,
                                   Rounding rounding);
uvcoll::Array reduce_pairwise(std::span<const uvcoll::Array> inputs, uvcoll::Op op);
uvcoll::Array chunk_of(const uvcoll::Array& whole, int rank, int world);

}  // namespace contract
