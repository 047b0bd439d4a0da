#include "engine/packing.hpp"

#include <cstring>

namespace uvcoll::detail {
namespace {

struct Blocks {
  std::byte* to;
  std::size_t to_step;
  const std::byte* from;
  std::size_t from_step;
  std::size_t count;
};

template <class Copy>
void copy_each(const Blocks blocks, Copy copy) {
#pragma GCC unroll 4
  for (std::size_t i = 0; i != blocks.count; ++i) {
    copy(blocks.to + (i * blocks.to_step), blocks.from + (i * blocks.from_step));
  }
}

/// A block of a number or two is one move, where a copy of any length would be a call.
template <std::size_t fixed = 16>
void copy_blocks(const Blocks& blocks, std::size_t block) {
  if constexpr (fixed == 0) {
    copy_each(blocks,
              [block](std::byte* to, const std::byte* from) { copy_bytes(to, {from, block}); });
  } else if (block == fixed) {
    copy_each(blocks, [](std::byte* to, const std::byte* from) { std::memcpy(to, from, fixed); });
  } else {
    copy_blocks<fixed / 2>(blocks, block);
  }
}

/// Copies `bytes` in blocks, of which the last may be short.
void copy_strided(std::byte* to, std::size_t to_step, const std::byte* from, std::size_t from_step,
                  std::size_t block, std::size_t bytes) {
  const std::size_t whole = bytes / block;
  copy_blocks({to, to_step, from, from_step, whole}, block);
  if (const std::size_t rest = bytes % block; rest != 0) {
    copy_bytes(to + (whole * to_step), {from + (whole * from_step), rest});
  }
}

}  // namespace

void Packing::assign(const CallLists& lists) {
  in_ = lists.in_stride;
  out_ = lists.out_stride;
  pieces_.assign(lists.pieces.begin(), lists.pieces.end());
  needed_ = in_.has_gaps() || out_.has_gaps() || !pieces_.empty();
}

void Packing::pack(Call& call, std::size_t written, Scratch::Pool& pool) {
  const bool is_list = !pieces_.empty();
  const std::size_t in_bytes = in_.has_gaps() || is_list ? call.in.count * call.element.bytes : 0;
  const std::size_t out_bytes = out_.has_gaps() ? written * call.element.bytes : 0;
  const bool in_place =
      is_list || (call.in.data == call.out.data && call.in.count == call.out.count &&
                  in_.step == out_.step && in_.block == out_.block);
  std::byte* const in = copies_.emplace(pool).at_least(in_bytes + (in_place ? 0 : out_bytes));
  std::byte* const out = in_place ? in : in + in_bytes;

  if (in_.has_gaps()) {
    // What a broadcast is about to overwrite need not be read.
    if (call.kind != Kind::broadcast || written == 0) {
      copy_strided(in, in_.block, static_cast<const std::byte*>(call.in.data), in_.step, in_.block,
                   in_bytes);
    }
    call.in.data = in;
  }
  if (out_.has_gaps()) {
    destination_ = static_cast<std::byte*>(call.out.data);
    call.out.data = out;
  }
  result_ = {out, is_list ? in_bytes : out_bytes};
  if (!is_list) return;
  std::byte* next = in;
  for (const Bytes piece : pieces_) {
    copy_bytes(next, piece);
    next += piece.size();
  }
  call.in.data = in;
  call.out = {in, call.in.count};
}

void Packing::finish(bool succeeded) noexcept {
  needed_ = false;
  if (!copies_) return;
  if (succeeded && out_.has_gaps()) {
    copy_strided(destination_, out_.step, result_.data(), out_.block, out_.block, result_.size());
  } else if (succeeded) {
    const std::byte* next = result_.data();
    for (const MutableBytes piece : pieces_) {
      copy_bytes(piece.data(), {next, piece.size()});
      next += piece.size();
    }
  }
  copies_->give_back();
  copies_.reset();
}

}  // namespace uvcoll::detail
