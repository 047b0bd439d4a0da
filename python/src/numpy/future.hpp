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
    nb::object comm;  // Null once the message has been left to another receive.
    nb::object in;
    nb::object out;
    nb::object value;  // None, unless the call yields something.
  } kept;

  /// For a value that can be made only once the call has finished.
  std::function<nb::object(Received)> make_value;

  struct Receive {
    static constexpr int any_source = -1;

    int source;
    int tag;
    std::uint64_t number;  // Receives are matched in this order.
  };
  std::optional<Receive> receive;

 private:
  static std::size_t wait_any(const std::vector<PyFuture*>& futures, std::optional<double> timeout);

  bool wait(std::optional<double> timeout);
  nb::object result(std::optional<double> timeout);
  nb::object value(std::optional<double> timeout);
  /// Cancels a receive, or if it is too late for that, leaves its message to the next receive.
  void give_up();
  void add_done_callback(nb::callable callback);

  nb::object result_;
};

/// A new `uvcoll.Future`, made where it will live.
nb::object new_future(nb::handle comm);

}  // namespace uvcoll::python
