#pragma once

#include <memory>
#include <numeric>
#include <utility>
#include <uvcoll/comm.hpp>
#include <vector>

#include "loop/runtime.hpp"

namespace uvcoll::detail {

/// What a `Comm` holds: a group, and a share in the rank's staying up.
class GroupHandle {
 public:
  explicit GroupHandle(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {
    runtime_->join();
  }
  GroupHandle(const GroupHandle&) = delete;
  GroupHandle& operator=(const GroupHandle&) = delete;
  ~GroupHandle() { runtime_->leave(std::move(group_)); }

  /// The group of all the job's ranks.
  static Comm whole_job(std::shared_ptr<Runtime> runtime) {
    std::vector<int> members(static_cast<std::size_t>(runtime->world()));
    std::iota(members.begin(), members.end(), 0);
    auto handle = std::make_unique<GroupHandle>(std::move(runtime));
    handle->open(GroupMembers::whole_job, std::move(members));
    return Comm(std::move(handle));
  }

  void open(GroupId id, std::vector<int> members) {
    group_ = runtime_->open_group(id, std::move(members));
  }

  [[nodiscard]] const std::shared_ptr<Runtime>& runtime() const noexcept { return runtime_; }
  [[nodiscard]] Group& group() const noexcept { return *group_; }

 private:
  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Group> group_;
};

}  // namespace uvcoll::detail
