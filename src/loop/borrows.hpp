#pragma once

// The promise that the library is done with borrowed memory once a future is gone, however that
// future was derived.

#include <string_view>

#include "loop/executor.hpp"

namespace uvcoll::detail {

/// Marks a result that is not ready as borrowing, with all that waits for it. False if one of those
/// has already been dropped, and so cannot wait for the borrow. Call it with no lock.
bool pass_borrow_down(FutureState& first);

/// For a borrowing future that is being dropped before it is ready: waits for it, or where it must
/// not, cancels its borrows.
void end_borrow(Lock& lock, FutureState& state);

/// Fails every job that still uses the caller's memory for `state`, and says whether there was one.
/// Outside a signal handler, it then sees the tasks that this sets off to their end. `state` may
/// become null.
bool cancel_borrows(Lock& lock, FutureState* const& state, std::string_view circumstance);

}  // namespace uvcoll::detail
