#include "common/view.hpp"

#include <algorithm>
#include <cstring>

namespace uvcoll::python {

void View::repeat(std::size_t count, std::ptrdiff_t step) {
  if (count == 0 || (axes_.empty() && step == static_cast<std::ptrdiff_t>(block_))) {
    block_ *= count;
  } else if (count != 1) {
    axes_.push_back({count, step});
  }
}

std::size_t View::bytes() const noexcept {
  std::size_t total = block_;
  for (const Axis& axis : axes_) total *= axis.count;
  return total;
}

bool View::has_aliases() const noexcept {
  return block_ != 0 && std::ranges::any_of(axes_, [](Axis axis) { return axis.step == 0; });
}

template <class Visit>
void View::walk(std::byte* first, std::size_t axes, Visit& visit) const noexcept {
  const auto [count, step] = axes_[axes - 1];
  for (std::size_t i = 0; i != count; ++i, first += step) {
    axes == 1 ? visit(first) : walk(first, axes - 1, visit);
  }
}

template <class Copy>
void View::for_each_block(Copy copy) const noexcept {
  const auto in_blocks_of = [&](auto bytes) {
    auto visit = [&](std::byte* block) { copy(block, bytes); };
    axes_.empty() ? visit(data_) : walk(data_, axes_.size(), visit);
  };
  // With its size known, the copy of one number is an instruction and not a call.
  switch (block_) {
    case 0: return;
    case 2: return in_blocks_of(std::integral_constant<std::size_t, 2>());
    case 4: return in_blocks_of(std::integral_constant<std::size_t, 4>());
    case 8: return in_blocks_of(std::integral_constant<std::size_t, 8>());
    default: return in_blocks_of(block_);
  }
}

void View::pack(std::byte* to) const noexcept {
  for_each_block([&](const std::byte* block, auto bytes) {
    std::memcpy(to, block, bytes);
    to += bytes;
  });
}

void View::unpack(const std::byte* from) const noexcept {
  for_each_block([&](std::byte* block, auto bytes) {
    std::memcpy(block, from, bytes);
    from += bytes;
  });
}

}  // namespace uvcoll::python
