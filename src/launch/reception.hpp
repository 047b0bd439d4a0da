#pragma once

#include <sys/types.h>

#include <functional>
#include <list>
#include <optional>

#include "join/launchers/launch_handoff.hpp"

namespace uvcoll::detail {

/// The supervisor's side of the hand-off: where the ranks of `uvcoll run` call from `init`, and
/// supervised ranks from `regroup`.
class Reception {
 public:
  /// Gives `process` a place in a job, or throws an `Error` that says why not. If it returns
  /// nothing, it is asked again at each `serve`.
  using Admit = std::function<std::optional<RankSetup>(const JoinRequest&, pid_t process)>;

  explicit Reception(int world) : world_(world) {}

  [[nodiscard]] Ticket ticket_for(int rank) const { return {name_, rank, world_}; }

  void watch(Interests& interests) const;
  /// Whether an answer waits for room that no descriptor will announce, so `serve` must be retried.
  [[nodiscard]] bool backed_up() const;
  /// Never waits.
  void serve(const Admit& admit);

 private:
  struct Caller {
    Channel channel;
    pid_t process;
    std::optional<JoinRequest> request{};
    bool answered = false;
  };

  void accept_callers();
  void answer_callers(const Admit& admit);
  void answer(Caller& caller, const Admit& admit) const;

  int world_;
  JobId name_ = new_job_id();
  SharedDescriptor listener_ = share(listen_as(name_, 0));
  std::list<Caller> callers_;
  std::list<Caller> waiting_;  // For other ranks. They are not watched, and any number may be.
};

}  // namespace uvcoll::detail
