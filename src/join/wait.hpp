#pragma once

#include <vector>

#include "base/clock.hpp"
#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// Sleeps until an interest is met, a signal comes or time is up, and returns the descriptors that
/// are ready. For the few waits of joining, a libuv loop would cost more than it saves.
std::vector<const Descriptor*> wait_for(const Interests& interests, Clock::duration most);

}  // namespace uvcoll::detail
