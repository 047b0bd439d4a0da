#pragma once

// One collective at one size: its float32 buffers, their contents, and the right result.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace harness {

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
  sendrecv,           ///< To the right, from the left.
  all_reduce_many,    ///< In place, over `pieces()`.
  all_reduce_custom,  ///< In place, with a sum of the caller's own.
  split,              ///< Even ranks from odd, in reverse; `out` takes the new rank and size.
};

Collective parse_collective(std::string_view name);

inline constexpr int root = 0;

class Trial {
 public:
  /// `size` is the longer buffer's bytes, rounded down to equal chunks of at least one element.
  Trial(Collective kind, std::size_t size, int own_rank, int ranks);

  Collective collective;
  int rank;
  int world;
  /// The elements in the array, or in one rank's chunk if the collective cuts it.
  std::size_t count = 0;
  /// The size after rounding.
  std::size_t bytes = 0;
  /// Page-aligned, and empty where only the root has one. A broadcast uses `out` alone. A contender
  /// whose call must own its memory may point both elsewhere.
  std::span<float> in;
  std::span<float> out;

  [[nodiscard]] int left() const { return (rank + world - 1) % world; }
  [[nodiscard]] int right() const { return (rank + 1) % world; }

  /// `out` as buffers of 256 bytes, in reverse so that they cannot pass for one array.
  [[nodiscard]] std::vector<std::span<float>> pieces() const;

  /// Writes new values, as a training step writes its gradient.
  void rewrite_input();

  /// How many elements of `out` are not the result for the latest input.
  [[nodiscard]] std::size_t count_wrong() const;

 private:
  struct Free {
    void operator()(float* memory) const { std::free(memory); }
  };

  std::span<float> allocate(std::size_t elements);
  [[nodiscard]] float input_at(int from, std::size_t index) const;
  [[nodiscard]] float sum_at(int ranks, std::size_t index) const;
  [[nodiscard]] float expected_at(std::size_t index) const;

  std::vector<std::unique_ptr<float, Free>> memory_;
  std::uint32_t version_ = 0;
};

}  // namespace harness
