#pragma once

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
  explicit GroupHandle(std::shared_ptr<Runtime> runtime);
  GroupHandle(const GroupHandle&) = delete;
  GroupHandle& operator=(const GroupHandle&) = delete;
  ~GroupHandle();

  void open(GroupId id, std::vector<int> job_ranks);
  /// Checks a call, queues it and starts it. Throws a `UsageError` before anything is sent.
  Posted post(const Call& call, std::unique_ptr<Storage> storage);

  [[nodiscard]] const std::shared_ptr<Runtime>& runtime() const noexcept { return runtime_; }
  [[nodiscard]] Group& group() const noexcept { return *group_; }

 private:
  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Group> group_;
};

}  // namespace uvcoll::detail
