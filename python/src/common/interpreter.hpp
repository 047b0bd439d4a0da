#pragma once

// What both extension modules need of the interpreter. It is Python's C API, since each module has
// a binding library of its own.

#include <Python.h>

#include <exception>
#include <uvcoll/errors.hpp>

namespace uvcoll::python {

/// Gives up the GIL for as long as it lives.
class GilReleased {
 public:
  GilReleased() noexcept : state_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased();

 private:
  PyThreadState* state_;
};

/// Holds the GIL for as long as it lives, on any thread.
class GilHeld {
 public:
  GilHeld() noexcept;
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_{};
};

/// A signal handler has raised, as that of Ctrl-C does. Its exception is the thread's current one.
struct Interrupted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "interrupted by a signal"; }
};

/// Runs Python's signal handlers, if this is the thread that has them. Throws `Interrupted`.
void check_signals();

/// Raises the exception of the same name in `uvcoll.errors`. It needs the GIL.
void raise_in_python(const Error& error);

}  // namespace uvcoll::python
