#pragma once

// The little that belongs to the process, and not to a rank's `Runtime`.

#include <memory>
#include <mutex>

namespace uvcoll::detail {

class Runtime;

/// Whether this thread has called `exit`, and is now destroying statics.
inline thread_local constinit bool exiting = false;

/// Makes `exiting` work on this thread: `exit` destroys its thread-locals before any static.
inline void watch_for_exit() {
  struct Sentinel {
    ~Sentinel() { exiting = true; }
  };
  static thread_local const Sentinel sentinel;
}

/// The runtime that started last, if it is still there. One that is given takes its place.
inline std::shared_ptr<Runtime> latest_runtime(const std::shared_ptr<Runtime>& started = nullptr) {
  // Never destroyed: a static's destructor may yet start a `Task`, which needs a runtime.
  static auto& latest = *new std::weak_ptr<Runtime>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (started) latest = started;
  return latest.lock();
}

}  // namespace uvcoll::detail
