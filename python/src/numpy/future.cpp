#include "numpy/future.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "common/interpreter.hpp"
#include "numpy/comm.hpp"
#include "numpy/ndarray.hpp"

namespace uvcoll::python {
namespace {

using namespace nb::literals;

/// For Python's objects, whose last owner may be a thread that does not hold the GIL.
template <class T>
std::shared_ptr<T> share_among_threads(T objects) {
  return {new T(std::move(objects)), [](T* held) {
            const GilHeld gil;
            delete held;
          }};
}

Timeout timeout_of(std::optional<double> seconds) {
  if (!seconds) return std::nullopt;
  if (std::isnan(*seconds)) throw UsageError("the timeout is NaN; None means no limit");
  return std::chrono::duration<double>(std::max(*seconds, 0.0));
}

void call_back(nb::handle callback, nb::handle future) noexcept {
  try {
    callback(future);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable(callback);
  }
}

}  // namespace

PyFuture::~PyFuture() {
  call.let_go([this] {
    kept.comm.reset();  // Or the group would stay open for a receive that nobody can take.
    return share_among_threads(std::pair(std::move(kept), std::move(make_value)));
  });
}

bool PyFuture::wait(std::optional<double> timeout) {
  if (call.is_known_ready()) return true;
  const Timeout limit = timeout_of(timeout);
  const GilReleased released;
  return call.wait(limit);
}

nb::object PyFuture::result(std::optional<double> timeout) {
  if (result_) return result_;
  if (!wait(timeout)) {
    throw TimeoutError(fmt::format("the call has not finished within {} s, and goes on", *timeout));
  }
  const Received received = call.result();
  if (!make_value) return kept.value ? kept.value : nb::none();
  nb::object made = make_value(received);
  if (!result_) result_ = std::move(made);  // Another thread may have had the GIL meanwhile.
  return result_;
}

void PyFuture::add_done_callback(nb::callable callback) {
  if (call.poll()) {
    callback(nb::find(this));
    return;
  }
  call.when_done([held = share_among_threads(std::pair(std::move(callback), nb::find(this)))] {
    const GilHeld gil;
    call_back(held->first, held->second);
  });
}

std::size_t PyFuture::wait_any(const std::vector<PyFuture*>& futures,
                               std::optional<double> timeout) {
  std::vector<PostedCall*> calls;
  std::vector<nb::object> held;  // Another thread may change the list.
  for (PyFuture* future : futures) {
    if (future == nullptr) throw UsageError("wait_any: None is no future");
    calls.push_back(&future->call);
    held.push_back(nb::find(future));
  }
  const Timeout limit = timeout_of(timeout);
  const GilReleased released;
  const std::size_t first = PostedCall::wait_any(calls, limit);
  if (first != calls.size()) return first;
  throw TimeoutError(fmt::format("wait_any: no call has finished within {} s", *timeout));
}

void PyFuture::bind(nb::module_& module) {
  nb::class_<PyFuture>(module, "Future", nb::is_generic(), nb::is_weak_referenceable(),
                       "The result of a call. Any thread may wait for it, and a coroutine may "
                       "await it. The call goes on if its future is dropped.")
      .def("result", &PyFuture::result, "timeout"_a = nb::none(),
           "Waits, and returns what the call yields or raises its error. After `timeout` seconds "
           "it raises TimeoutError, and the call goes on.")
      .def("wait", &PyFuture::wait, "timeout"_a = nb::none(),
           "Waits, and says whether the call has finished within `timeout` seconds.")
      .def(
          "done", [](PyFuture& self) { return self.call.poll(); },
          "Whether `result` would return or raise without waiting.")
      .def(
          "cancel", [](PyFuture& self) { return self.call.cancel(); },
          "Withdraws a receive that no message has matched, and says whether it has.")
      .def("add_done_callback", &PyFuture::add_done_callback, "fn"_a,
           "Calls `fn(future)` on another thread once the call has finished; or here and now, if "
           "it has.")
      .def("__await__", [](PyFuture& self) {
        const bool has_thread = nb::cast<PyComm&>(self.kept.comm).has_thread();
        return support("await_result")(nb::find(self), has_thread).attr("__await__")();
      });
  module.def("wait_any", &PyFuture::wait_any, "futures"_a, "timeout"_a = nb::none(),
             "The index of a future that is done; of several, the first to have become so. After "
             "`timeout` seconds it raises TimeoutError.");
}

}  // namespace uvcoll::python
