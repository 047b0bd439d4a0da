#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <uvcoll/bounds.hpp>
#include <vector>

#include "engine/request.hpp"
#include "simulator/oracle.hpp"

namespace uvcoll::simulator {

/// A buffer's bytes as a strided call has them, with gaps that nothing may touch.
struct Spread {
  /// `packed`, and after it unwritten blocks up to `bytes`.
  [[nodiscard]] Data of(Bytes packed, std::size_t bytes) const;

  Stride stride;
  Data memory;
};

/// A rank's request for one action, made as `Comm` makes it, with the memory behind it.
class Posting final : public Request, Combiner {
 public:
  Posting(const Scenario& scenario, Action given, const Exchange& exchange, int member,
          Random& random);
  Posting(const Posting&) = delete;
  Posting& operator=(const Posting&) = delete;

  [[nodiscard]] Bytes buffers() const { return memory_; }
  /// For a receive in a race, once it is known which message it must have got.
  void expect(Bytes message) { result_ = message; }
  /// Whether the result is exact, and the rest of the memory as it was.
  [[nodiscard]] bool is_correct() const;
  /// Overwrites the memory, as its owner may once the call has finished.
  void reclaim();
  [[nodiscard]] bool touched_since_reclaimed() const;

  const Action action;
  const Step& step;
  bool finished = false;

 private:
  class Allocator;

  void lay_out_borrowed(Random& random);
  void make_request(bool owning, bool may_stride, Random& random);
  void spread_out(Call& made, CallLists& lists, Random& random);
  Bounds reserve(std::size_t bytes);
  [[nodiscard]] Call make_call();
  [[nodiscard]] std::vector<std::size_t> counts(bool sent) const;
  [[nodiscard]] std::vector<std::span<std::byte>> cut_into_pieces(Random& random);
  [[nodiscard]] std::vector<std::size_t> shape_of(std::size_t count) const;

  void combine(std::byte* out, const std::byte* left, const std::byte* right,
               std::size_t count) override {
    add_bytes(out, left, right, count * step.element.bytes);
  }

  void fill_blank(std::byte* out, std::size_t count) override {
    std::fill_n(out, count * step.element.bytes, std::byte{0});
  }

  int world_;
  int member_;
  Bytes input_;
  Bytes result_;

  Data memory_;  // The input and the output, with gaps around them.
  Bounds in_;
  Bounds out_;
  Spread spread_in_;  // In place of those two, if they have gaps.
  Spread spread_out_;
  std::optional<Data> allocated_;
  int allocated_source_ = 0;
  Element allocated_element_;
  std::vector<std::size_t> allocated_shape_;
  std::vector<std::size_t> allocated_parts_;
};

}  // namespace uvcoll::simulator
