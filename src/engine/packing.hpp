#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <uvcoll/detail/call.hpp>
#include <vector>

#include "base/bytes.hpp"
#include "collectives/scratch.hpp"

namespace uvcoll::detail {

/// Copies between contiguous memory and a call's buffers that are strided, or a list of pieces.
class Packing {
 public:
  void assign(const CallLists& lists);
  [[nodiscard]] bool is_needed() const noexcept { return needed_; }

  /// Points `call` at whole copies of its buffers. Of the output, only `written` elements count.
  void pack(Call& call, std::size_t written, Scratch::Pool& pool);
  /// Once the call is over. If it has `succeeded`, this unpacks a whole copy of the output.
  void finish(bool succeeded) noexcept;

  // A long message goes a piece at a time, so that both ends work at once. In an exchange, the rows
  // that have just been packed are then still in the cache when they are unpacked.

  [[nodiscard]] std::size_t piece_bytes() const noexcept;
  /// The next bytes of `call`'s input after those that are `sent`.
  Bytes pack_piece(const Call& call, std::size_t sent, Scratch::Pool& pool);
  /// Stores bytes of `call`'s output, from `offset` on.
  void unpack(const Call& call, std::size_t offset, Bytes packed) const noexcept;

 private:
  bool needed_ = false;
  Stride in_;
  Stride out_;
  std::vector<MutableBytes> pieces_;

  std::optional<Scratch> memory_;
  Bytes packed_;                 // In there: the whole output, or the latest piece of the input,
  std::size_t packed_from_ = 0;  // which begins here.
  std::byte* destination_ = nullptr;  // Of a strided output.
};

}  // namespace uvcoll::detail
