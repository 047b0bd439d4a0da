#include "loop/process_state.hpp"

#include <mutex>

namespace uvcoll::detail {

namespace {

thread_local constinit bool exiting = false;

struct LatestRuntime {
  std::mutex mutex;
  std::weak_ptr<Runtime> runtime;
};

LatestRuntime& latest_slot() {
  // Never destroyed: a static's destructor may yet start a `Task`.
  static auto& slot = *new LatestRuntime;
  return slot;
}

}  // namespace

/// `exit` destroys the calling thread's thread-locals before any static, such as a static `Comm`.
void watch_for_exit() {
  struct Sentinel {
    ~Sentinel() { exiting = true; }
  };
  static thread_local const Sentinel sentinel;
}

bool is_exiting() noexcept { return exiting; }

std::shared_ptr<Runtime> latest_runtime() {
  const std::scoped_lock lock(latest_slot().mutex);
  return latest_slot().runtime.lock();
}

void set_latest_runtime(const std::shared_ptr<Runtime>& runtime) {
  const std::scoped_lock lock(latest_slot().mutex);
  latest_slot().runtime = runtime;
}

}  // namespace uvcoll::detail
