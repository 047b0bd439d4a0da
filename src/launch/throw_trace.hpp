#pragma once

// By the time an exception is caught, the stack that threw it is gone. So a spawned rank notes the
// stack while the unwinder is still looking for a handler, and its parent, which has the same code
// at the same addresses, puts names to it.

#include <cstdint>
#include <functional>
#include <uvcoll/comm.hpp>
#include <uvcoll/detail/codec.hpp>
#include <vector>

namespace uvcoll::detail {

using StackTrace = std::vector<std::uintptr_t>;

/// Returns `body(comm)`. If that throws, `trace` gets the frames from the unwinder down to `body`.
/// For one thread of a process at a time.
Encoded call_traced(const std::function<Encoded(Comm&)>& body, Comm& comm, StackTrace& trace);

}  // namespace uvcoll::detail
