#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "transport/control/channel.hpp"

namespace uvcoll::detail {

/// Asked at least once a `Stopwatch::period`, and false once time is up.
using KeepsWaiting = std::function<bool()>;

/// Sleeps until an interest is met, a signal comes or time is up, and returns the descriptors that
/// are ready. It is where joining can be interrupted. For the few waits of joining, a libuv loop
/// would cost more than it saves.
std::vector<const Descriptor*> wait_for(const Interests& interests, Clock::duration most);

/// Sends what `channel` holds, and waits for its next frame. Nothing if it ends, or time is up.
std::optional<Channel::Frame> await_frame(Channel& channel, const KeepsWaiting& keeps_waiting);

}  // namespace uvcoll::detail
