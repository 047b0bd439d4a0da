#include "engine/packing.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace uvcoll::detail {
namespace {

/// Each may be on a page of its own, and a processor keeps only so many pages at hand.
constexpr std::size_t blocks_per_piece = 1024;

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

/// Cuts `bytes` from `offset` on, of a strided buffer's contents, into runs of equally long blocks.
/// `visit` gets a run's place in the buffer and in those bytes, its blocks' number and their
/// length.
template <class Visit>
void for_each_run(Stride stride, std::size_t offset, std::size_t bytes, Visit visit) {
  for (std::size_t done = 0; done != bytes;) {
    const std::size_t skipped = (offset + done) % stride.block;
    const std::size_t length = std::min(stride.block - skipped, bytes - done);
    const std::size_t count = length == stride.block ? (bytes - done) / length : 1;
    visit(((offset + done) / stride.block * stride.step) + skipped, done, count, length);
    done += count * length;
  }
}

void gather_blocks(MutableBytes to, const void* from, Stride stride, std::size_t offset) {
  for_each_run(stride, offset, to.size(), [&](auto spread, auto packed, auto count, auto length) {
    copy_blocks(
        {&to[packed], length, static_cast<const std::byte*>(from) + spread, stride.step, count},
        length);
  });
}

void scatter_blocks(void* to, Stride stride, std::size_t offset, Bytes from) {
  for_each_run(stride, offset, from.size(), [&](auto spread, auto packed, auto count, auto length) {
    copy_blocks({static_cast<std::byte*>(to) + spread, stride.step, &from[packed], length, count},
                length);
  });
}

}  // namespace

void Packing::assign(const CallLists& lists) {
  in_ = lists.in_stride;
  out_ = lists.out_stride;
  pieces_.assign(lists.pieces.begin(), lists.pieces.end());
  needed_ = in_.has_gaps() || out_.has_gaps() || !pieces_.empty();
  packed_ = {};
  packed_from_ = 0;
}

void Packing::pack(Call& call, std::size_t written, Scratch::Pool& pool) {
  const bool is_list = !pieces_.empty();
  const std::size_t in_bytes = is_list || in_.has_gaps() ? call.in.count * call.element.bytes : 0;
  const std::size_t out_bytes = out_.has_gaps() ? written * call.element.bytes : 0;
  const bool in_place = call.kind != Kind::all_to_all && call.in.data == call.out.data &&
                        call.in.count == call.out.count && in_ == out_;
  std::byte* const in = memory_.emplace(pool).at_least(in_bytes + (in_place ? 0 : out_bytes));
  std::byte* const out = in_place ? in : in + in_bytes;
  packed_ = is_list ? Bytes(in, in_bytes) : Bytes(out, out_bytes);

  if (in_.has_gaps()) {
    // What a broadcast is about to overwrite need not be read.
    if (call.kind != Kind::broadcast || written == 0)
      gather_blocks({in, in_bytes}, call.in.data, in_, 0);
    call.in.data = in;
  }
  if (out_.has_gaps()) destination_ = static_cast<std::byte*>(std::exchange(call.out.data, out));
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
  if (!memory_) return;
  if (succeeded && out_.has_gaps()) scatter_blocks(destination_, out_, 0, packed_);
  for (std::size_t i = 0; succeeded && i != pieces_.size(); ++i) {
    copy_bytes(pieces_[i].data(), packed_.first(pieces_[i].size()));
    packed_ = packed_.subspan(pieces_[i].size());
  }
  memory_->give_back();
  memory_.reset();
}

std::size_t Packing::piece_bytes() const noexcept {
  return std::min(std::max({in_.block, out_.block, sizeof(double)}), 128UL) * blocks_per_piece;
}

Bytes Packing::pack_piece(const Call& call, std::size_t sent, Scratch::Pool& pool) {
  if (sent == packed_from_ + packed_.size()) {
    const std::size_t bytes = std::min(piece_bytes(), (call.in.count * call.element.bytes) - sent);
    const MutableBytes piece((memory_ ? *memory_ : memory_.emplace(pool)).at_least(bytes), bytes);
    gather_blocks(piece, call.in.data, in_, sent);
    packed_ = piece;
    packed_from_ = sent;
  }
  return packed_.subspan(sent - packed_from_);
}

void Packing::unpack(const Call& call, std::size_t offset, Bytes packed) const noexcept {
  scatter_blocks(call.out.data, out_, offset, packed);
}

}  // namespace uvcoll::detail
