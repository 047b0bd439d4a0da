#pragma once

#include <sys/types.h>

#include <set>

namespace uvcoll::detail {

/// Makes this process adopt its children's orphans, so that none can outlive a job, whichever
/// session or process group it has moved to.
class Descendants {
 public:
  Descendants();
  Descendants(const Descendants&) = delete;
  Descendants& operator=(const Descendants&) = delete;
  ~Descendants() { kill_all(); }

  /// Kills and reaps every descendant but those that were there before.
  void kill_all() const;

 private:
  std::set<pid_t> earlier_;  // A shell that `exec`s us leaves us its background jobs.
};

}  // namespace uvcoll::detail
