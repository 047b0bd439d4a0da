#pragma once

// By the time an exception is caught, the stack that threw it is gone. So a spawned rank notes the
// stack of every throw, and its parent, which has the same code at the same addresses, puts names
// to the one that mattered.

#include <cstdint>
#include <typeinfo>
#include <vector>

namespace uvcoll::detail {

using StackTrace = std::vector<std::uintptr_t>;

/// From now on, notes each throw's stack, down to the caller of this function.
void start_tracing_throws();

/// The stack of the latest throw of this type; and of this very object, unless that is null.
StackTrace trace_of_throw(const std::type_info& type, const void* object);

}  // namespace uvcoll::detail
