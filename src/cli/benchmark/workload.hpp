#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <uvcoll/bounds.hpp>
#include <vector>

#include "cli/benchmark/collectives.hpp"
#include "cli/benchmark/pattern.hpp"

namespace uvcoll::benchmark {

/// One rank's part in a case: its buffers, their contents, and the right result.
class Workload : public Case {
 public:
  /// The buffers come from `memory`, or from the heap if that is null.
  Workload(const Case& what, int own_rank, int ranks, std::pmr::memory_resource* memory);

  int rank;
  int world;
  /// Page-aligned, and empty where only the root has one. In place, the shorter is this rank's
  /// chunk of the longer. A call that must own its memory may point both elsewhere.
  std::span<std::byte> in_bytes;
  std::span<std::byte> out_bytes;
  /// The result of a `split`: this rank's place in its new group, and that group's size.
  int split_rank = -1;
  int split_world = -1;

  template <class T = float>
  [[nodiscard]] std::span<T> in() const {
    return {reinterpret_cast<T*>(in_bytes.data()), in_bytes.size() / sizeof(T)};
  }

  template <class T = float>
  [[nodiscard]] std::span<T> out() const {
    return {reinterpret_cast<T*>(out_bytes.data()), out_bytes.size() / sizeof(T)};
  }

  /// The list for `all_reduce_many`, in reverse so that it cannot pass for one array.
  template <class T = float>
  [[nodiscard]] std::vector<std::span<T>> pieces() const {
    std::vector<std::span<T>> list;
    for (const Bounds piece : chunk_bounds(count, buffers)) {
      list.push_back(out<T>().subspan(piece.begin, piece.size()));
    }
    return {list.rbegin(), list.rend()};
  }

  [[nodiscard]] int left() const { return (rank + world - 1) % world; }
  [[nodiscard]] int right() const { return (rank + 1) % world; }

  /// Writes new values, so that no call finds its input cached or passes with an earlier result.
  void rewrite_input() { input_.fill(in_bytes, ++shift_); }

  /// How many elements the last call left wrong, or nothing if it has no result.
  [[nodiscard]] std::optional<std::size_t> count_wrong(bool check_input = true) const;

 private:
  /// `count` elements of the output, which must hold `pattern` from its element `first` on.
  struct ExpectedChunk {
    Pattern pattern;
    std::size_t first = 0;
  };
  struct Deallocate {
    std::pmr::memory_resource* memory;
    std::size_t bytes;
    void operator()(std::byte* buffer) const;
  };
  std::span<std::byte> allocate(std::size_t size);
  [[nodiscard]] std::vector<ExpectedChunk> expected_output() const;

  std::pmr::memory_resource* memory_;
  std::vector<std::unique_ptr<std::byte, Deallocate>> buffers_;
  Pattern input_;
  std::vector<ExpectedChunk> expected_;
  std::size_t shift_ = 0;
};

}  // namespace uvcoll::benchmark
