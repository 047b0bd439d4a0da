#pragma once

#include <cstddef>
#include <span>
#include <uvcoll/detail/export.hpp>
#include <vector>

#pragma GCC visibility push(hidden)

namespace uvcoll::detail {

class GroupHandle;

/// Borrows a list that its group uses again and again, so that `all_reduce_many_into` need not
/// allocate one.
class UVCOLL_EXPORT PieceList {
 public:
  using Pieces = std::vector<std::span<std::byte>>;

  explicit PieceList(GroupHandle& group);
  PieceList(const PieceList&) = delete;
  PieceList& operator=(const PieceList&) = delete;
  ~PieceList();

  void add(void* data, std::size_t bytes);
  [[nodiscard]] std::span<const std::span<std::byte>> all() const noexcept;

 private:
  GroupHandle& group_;
  Pieces* pieces_;  // Owned. A `unique_ptr` would add to the time that this header takes.
};

}  // namespace uvcoll::detail

#pragma GCC visibility pop
