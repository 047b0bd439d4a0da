#pragma once

#include <Python.h>

namespace uvcoll::python {

/// Adds `stop_callbacks` and `leave_jobs`, for `uvcoll/_exit.py`. False if that has raised.
[[nodiscard]] bool add_exit_functions(PyObject* module);

}  // namespace uvcoll::python
