#include <nanobind/nanobind.h>

#include "base/interrupt.hpp"
#include "common/callbacks.hpp"
#include "common/exit_functions.hpp"
#include "common/interpreter.hpp"
#include "numpy/comm.hpp"
#include "numpy/future.hpp"
#include "numpy/ndarray.hpp"

NB_MODULE(_core, module) {
  using namespace uvcoll::python;
  NdArray::import_numpy();
  nb::set_leak_warnings(false);  // The buffers of calls that outlast the interpreter are leaked.
  run_callbacks_with_gil();
  uvcoll::detail::interrupt_check = check_signals;

  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const uvcoll::Error& error) {
      raise_in_python(error);
    } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): Python's is already raised.
    }
  });
  if (!add_exit_functions(module.ptr())) throw nb::python_error();

  module.attr("__version__") = UVCOLL_VERSION;
  module.def("bfloat16_bits", bfloat16_bits);
  PyFuture::bind(module);
  PyComm::bind(module);
  bind_start(module);
}
