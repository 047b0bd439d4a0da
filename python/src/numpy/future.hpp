#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>
#include <vector>

#include "common/posted_call.hpp"

namespace uvcoll::python {

namespace nb = nanobind;

/// `uvcoll.Future`: a posted call, the arrays that it uses, and what it yields. All needs the GIL.
class PyFuture {
 public:
  static void bind(nb::module_& module);

  explicit PyFuture(nb::object comm) : kept{std::move(comm), {}, {}, {}} {}
  ~PyFuture();

  PostedCall call;

  struct Kept {
    nb::object comm;
    nb::object in;
    nb::object out;
    nb::object value;  // None, unless the call yields something.
  } kept;

  /// For a value that can be made only once the call has finished.
  std::function<nb::object(Received)> make_value;

 private:
  static std::size_t wait_any(const std::vector<PyFuture*>& futures, std::optional<double> timeout);

  bool wait(std::optional<double> timeout);
  nb::object result(std::optional<double> timeout);
  void add_done_callback(nb::callable callback);

  nb::object result_;
};

}  // namespace uvcoll::python
