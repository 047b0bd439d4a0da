#pragma once

// What lies beneath the caller on its thread's stack. Each question takes some microseconds.

namespace uvcoll::detail {

/// Whether this thread is inside `exit`. No flag can tell: a static that was made after the
/// library's exit hook was installed is destroyed before that runs.
bool exit_is_running() noexcept;

/// Whether it is destroying a shared object's statics. The stack cannot be read beyond that, so
/// neither `exit` nor `dlclose` then shows.
bool unloading_is_running() noexcept;

bool dlclose_is_running() noexcept;
bool signal_handler_is_running() noexcept;
/// Quick on a thread that blocks no signal, as a handler does unless it has `SA_NODEFER`.
bool signal_handler_is_exiting() noexcept;

}  // namespace uvcoll::detail
