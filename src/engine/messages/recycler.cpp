#include "engine/messages/recycler.hpp"

#include <new>
#include <utility>

namespace uvcoll::detail {

bool Recycler::recycles(std::size_t bytes, std::size_t alignment) const noexcept {
  return bytes != 0 && grains_in(bytes) < spares_.size() && alignment <= alignof(std::max_align_t);
}

void* Recycler::do_allocate(std::size_t bytes, std::size_t alignment) {
  if (!recycles(bytes, alignment)) return upstream_->allocate(bytes, alignment);
  const std::size_t grains = grains_in(bytes);
  if (Spare*& first = spares_[grains]; first != nullptr) {
    spare_bytes_ -= grains * grain;
    return std::exchange(first, first->next);
  }
  // Otherwise the sizes that a flood left behind would keep out, for good, those in use now.
  if (overflowed_) release_spares();
  return upstream_->allocate(grains * grain);
}

void Recycler::do_deallocate(void* block, std::size_t bytes, std::size_t alignment) {
  const std::size_t grains = grains_in(bytes);
  if (!recycles(bytes, alignment)) {
    upstream_->deallocate(block, bytes, alignment);
  } else if (spare_bytes_ + (grains * grain) > most_spare_bytes) {
    upstream_->deallocate(block, grains * grain);
    overflowed_ = true;
  } else {
    spares_[grains] = new (block) Spare{spares_[grains]};
    spare_bytes_ += grains * grain;
  }
}

void Recycler::release_spares() noexcept {
  for (std::size_t grains = 0; grains != spares_.size(); ++grains) {
    for (Spare*& first = spares_[grains]; first != nullptr;) {
      upstream_->deallocate(std::exchange(first, first->next), grains * grain);
    }
  }
  spare_bytes_ = 0;
  overflowed_ = false;
}

}  // namespace uvcoll::detail
