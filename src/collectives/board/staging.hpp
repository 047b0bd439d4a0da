#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/shared_memory.hpp"

namespace uvcoll::detail {

/// Blocks of shared memory, which hold what a rank has posted until it has been read. All the
/// rank's groups draw on them, so an idle group holds none.
class Staging {
 public:
  struct Block {
    [[nodiscard]] std::size_t size() const noexcept { return data == nullptr ? 0 : size_of(kind); }

    std::byte* data = nullptr;
    SharedMemory::Address address = 0;
    std::uint8_t kind = 0;
  };

  explicit Staging(SharedMemory& memory) : memory_(memory) {}

  [[nodiscard]] bool has_spare(std::size_t bytes) const { return !spare_[kind_for(bytes)].empty(); }
  [[nodiscard]] std::size_t reserved_bytes() const noexcept { return reserved_; }

  Block take(std::size_t bytes) {
    std::vector<Block>& spare = spare_[kind_for(bytes)];
    if (spare.empty()) add_blocks(kind_for(bytes));
    const Block block = spare.back();
    spare.pop_back();
    return block;
  }

  void give_back(const Block& block) { spare_[block.kind].push_back(block); }

  // Two ranks that exchange posts trade the blocks too. Each then writes the lines that it has just
  // read, which its core has, and not those that the other is reading.

  /// Whether `block` may go for good. A rank that gets none in return soon stops.
  bool give_away(const Block& block) {
    if (given_[block.kind] == 2) return false;
    ++given_[block.kind];
    return true;
  }

  void accept(const Block& gift) {
    --given_[gift.kind];
    give_back(gift);
  }

  static constexpr std::size_t kinds = 48;
  static std::size_t size_of(std::size_t kind) noexcept { return smallest << kind; }

 private:
  /// An eighth more than a power of two, so that a slice fits with its table.
  static constexpr std::size_t smallest = 1152;

  static std::size_t kind_for(std::size_t bytes) noexcept {
    return static_cast<std::size_t>(std::bit_width((bytes - 1) / smallest));
  }

  void add_blocks(std::size_t kind) {
    const std::size_t size = size_of(kind);
    const std::size_t count = std::max<std::size_t>(8 * KiB / size, 1);
    const SharedMemory::Address first = memory_.reserve(count * size);
    reserved_ += count * size;
    for (std::size_t at = 0; at != count * size; at += size) {
      give_back({memory_.at(first + at, size), first + at, static_cast<std::uint8_t>(kind)});
    }
  }

  SharedMemory& memory_;
  std::array<std::vector<Block>, kinds> spare_;
  std::array<int, kinds> given_{};  // Less those that were accepted.
  std::size_t reserved_ = 0;
};

}  // namespace uvcoll::detail
