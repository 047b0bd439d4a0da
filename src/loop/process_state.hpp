#pragma once

// The little that belongs to the process, and not to a rank's `Runtime`.

#include <memory>

namespace uvcoll::detail {

class Runtime;

/// Makes `is_exiting` work on this thread.
void watch_for_exit();
/// Whether this thread has called `exit`, and is now destroying statics.
bool is_exiting() noexcept;

/// The runtime that started last, if it is still there. A `Task` has none of its own to begin with.
std::shared_ptr<Runtime> latest_runtime();
void set_latest_runtime(const std::shared_ptr<Runtime>& runtime);

}  // namespace uvcoll::detail
