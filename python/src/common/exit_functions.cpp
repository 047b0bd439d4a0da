#include "common/exit_functions.hpp"

#include <array>

#include "common/callbacks.hpp"
#include "common/group.hpp"
#include "common/interpreter.hpp"

namespace uvcoll::python {
namespace {

template <auto... steps>
PyObject* run_without_gil(PyObject* /*module*/, PyObject* /*arguments*/) {
  {
    const GilReleased released;
    (steps(), ...);
  }
  Py_RETURN_NONE;
}

}  // namespace

bool add_exit_functions(PyObject* module) {
  static std::array<PyMethodDef, 3> functions{{
      {"stop_callbacks", run_without_gil<stop_callbacks>, METH_NOARGS, nullptr},
      {"leave_jobs", run_without_gil<stop_callbacks, Group::leave_all>, METH_NOARGS, nullptr},
      {},
  }};
  return PyModule_AddFunctions(module, functions.data()) == 0;
}

}  // namespace uvcoll::python
