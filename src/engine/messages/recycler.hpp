#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

#include "base/bytes.hpp"

namespace uvcoll::detail {

/// Memory that keeps small blocks for reuse, as a pool does, but only so many: a steady stream of
/// messages allocates nothing, and what a flood took goes back to `upstream`.
class Recycler final : public std::pmr::memory_resource {
 public:
  /// Sizes are rounded up to a multiple of this.
  static constexpr std::size_t grain = 64;
  static constexpr std::size_t most_spare_bytes = 1 * MiB;

  Recycler() = default;
  explicit Recycler(std::pmr::memory_resource& upstream) : upstream_(&upstream) {}
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler() override { release_spares(); }

  static constexpr std::size_t grains_in(std::size_t bytes) { return (bytes + grain - 1) / grain; }

 private:
  struct Spare {
    Spare* next;
  };

  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override;
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }
  [[nodiscard]] bool recycles(std::size_t bytes, std::size_t alignment) const noexcept;
  void release_spares() noexcept;

  std::pmr::memory_resource* upstream_ = std::pmr::new_delete_resource();
  std::array<Spare*, 32> spares_{};  // By size in grains.
  std::size_t spare_bytes_ = 0;
  bool overflowed_ = false;
};

}  // namespace uvcoll::detail
