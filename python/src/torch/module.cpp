// PyTorch's classes reach Python through pybind11, so this module uses the one that PyTorch has.

#include <torch/csrc/utils/pybind.h>

#include "common/exit_functions.hpp"
#include "common/interpreter.hpp"
#include "torch/backend.hpp"

namespace uvcoll::python {

void throw_python_error() {
  const GilHeld gil;
  throw pybind11::error_already_set();
}

}  // namespace uvcoll::python

PYBIND11_MODULE(_torch, module) {
  using namespace uvcoll::python;

  // PyTorch's own functions call the backend, so this one is for every module.
  pybind11::register_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const uvcoll::Error& error) {
      raise_in_python(error);
    }
  });
  if (!add_exit_functions(module.ptr())) throw pybind11::error_already_set();

  module.def("create",
             [](const c10d::DistributedBackendOptions& group) -> c10::intrusive_ptr<c10d::Backend> {
               const GilReleased released;
               return c10::make_intrusive<Backend>(
                   *group.store, group.group_rank, group.group_size,
                   std::chrono::round<std::chrono::milliseconds>(group.timeout),
                   group.global_ranks_in_group);
             });
}
