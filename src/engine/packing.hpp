#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <uvcoll/detail/call.hpp>
#include <vector>

#include "base/bytes.hpp"
#include "collectives/scratch.hpp"

namespace uvcoll::detail {

/// Lets a call whose buffers are strided, or a list of pieces, run on contiguous copies of them.
class Packing {
 public:
  void assign(const CallLists& lists);
  [[nodiscard]] bool is_needed() const noexcept { return needed_; }

  /// Copies the input, and points `call` at the copies. Of the output, only `written` elements
  /// count.
  void pack(Call& call, std::size_t written, Scratch::Pool& pool);
  /// Once the call is over. If it has `succeeded`, this copies its result to where the caller wants
  /// it.
  void finish(bool succeeded) noexcept;

 private:
  bool needed_ = false;
  Stride in_;
  Stride out_;
  std::vector<MutableBytes> pieces_;

  std::optional<Scratch> copies_;
  Bytes result_;  // Among those.
  std::byte* destination_ = nullptr;
};

}  // namespace uvcoll::detail
