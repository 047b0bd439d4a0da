#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <uvcoll/comm.hpp>
#include <vector>

#include "loop/runtime.hpp"

namespace uvcoll::detail {

/// What a `Comm` holds: it posts calls to one group, and keeps the rank running.
class GroupHandle {
 public:
  struct Posted {
    Pending pending;
    std::uint64_t sequence;  // Of a collective.
  };

  /// The group of all the job's ranks.
  static Comm whole_job(std::shared_ptr<Runtime> runtime);

  /// It has no group until `open`, since a split learns the members only at its end.
  static std::unique_ptr<GroupHandle> for_split(std::shared_ptr<Runtime> runtime);
  static GroupHandle& of(const Comm& comm) { return comm.handle(); }
  /// Null if `comm` is, or has been moved from.
  static std::shared_ptr<Runtime> runtime_of(const Comm* comm);

  /// `runtime` has already counted it.
  explicit GroupHandle(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}
  GroupHandle(const GroupHandle&) = delete;
  GroupHandle& operator=(const GroupHandle&) = delete;
  ~GroupHandle();

  BoardAddress reserve_board();
  void open(GroupId id, std::vector<int> job_ranks, std::span<const BoardAddress> boards = {});
  /// Checks a call, queues it and starts it. Throws a `UsageError` before anything is sent.
  Posted post(const Call& call, std::unique_ptr<Storage> storage);

  [[nodiscard]] const std::shared_ptr<Runtime>& runtime() const noexcept { return runtime_; }
  [[nodiscard]] Group& group() const noexcept { return *group_; }

  std::unique_ptr<PieceList::Pieces> swap_spare_list(
      std::unique_ptr<PieceList::Pieces> list) noexcept {
    return std::unique_ptr<PieceList::Pieces>(spare_list_.exchange(list.release()));
  }

 private:
  bool change_poster();
  void warn_of_posters() const;

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Group> group_;
  Poster poster_ = 0;  // Of the latest collective.
  bool warned_of_posters_ = false;
  std::atomic<PieceList::Pieces*> spare_list_ = nullptr;
};

}  // namespace uvcoll::detail
