#pragma once

// The threads that run what follows a call. The library's own must not: it watches the job, while
// a callback takes the GIL and may wait for other calls.

#include <functional>

namespace uvcoll::python {

using Callback = std::function<void()>;

/// Callbacks run one at a time and in order, unless one blocks: the next then gets another thread,
/// after a while, or at once if it is `urgent`. Each is destroyed on the thread that ran it.
void run_callback(Callback callback, bool urgent) noexcept;

/// For a module whose callbacks hold Python's objects. Call it when the module is loaded.
void run_callbacks_with_gil() noexcept;

[[nodiscard]] bool is_callback_thread() noexcept;

// These two give callbacks a moment to finish, so the caller must not hold the GIL.

/// Ends the threads that have nothing to do, which otherwise stay a little.
void end_callback_threads();

/// For `atexit`, after which no other thread may take the GIL. Later callbacks are leaked.
void stop_callbacks();

[[nodiscard]] bool callbacks_have_stopped();

}  // namespace uvcoll::python
