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

nb::object new_future(nb::handle comm) {
  static const nb::handle type = nb::type<PyFuture>();
  nb::object future = nb::inst_alloc(type);
  new (nb::inst_ptr<PyFuture>(future)) PyFuture(nb::borrow(comm));
  nb::inst_mark_ready(future);
  return future;
}

PyFuture::~PyFuture() {
  if (receive && call.was_given_up() && !callbacks_have_stopped()) {
    const nb::error_scope being_raised;
    try {
      const nb::object heir = new_future(kept.comm);
      PyFuture& future = *nb::inst_ptr<PyFuture>(heir);
      future.call.take_over(call);
      future.kept = std::move(kept);
      future.make_value = std::move(make_value);
      future.receive = receive;
      future.give_up();
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("uvcoll.Future");
    } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): this is a forked child.
    }
  }
  call.let_go([this] {
    kept.comm.reset();  // Or the group would stay open for a receive that nobody can take.
    return std::make_shared<std::pair<Kept, decltype(make_value)>>(std::move(kept),
                                                                   std::move(make_value));
  });
}

void PyFuture::give_up() {
  if (!receive || result_ || !kept.comm || call.cancel()) return;
  const nb::object comm = std::move(kept.comm);  // Its list is about to hold this future.
  const nb::object take = nb::cpp_function(
      [future = nb::find(this)] { return nb::inst_ptr<PyFuture>(future)->value(std::nullopt); });
  nb::module_::import_("uvcoll._unread")
      .attr("put_back")(nb::cast<PyComm&>(comm).unread, take, call.poll(), receive->source,
                        receive->tag, receive->number, kept.value ? kept.value : nb::none());
}

bool PyFuture::wait(std::optional<double> timeout) {
  if (call.is_known_ready()) return true;
  const Timeout limit = timeout_of(timeout);
  const GilReleased released;
  return call.wait(limit);
}

nb::object PyFuture::result(std::optional<double> timeout) {
  if (!kept.comm) throw CancelledError("the receive was cancelled with the task that awaited it");
  return value(timeout);
}

nb::object PyFuture::value(std::optional<double> timeout) {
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
    call_back(callback, nb::find(this));
    return;
  }
  call.when_done([callback = std::move(callback), self = nb::find(this)] {
    nb::inst_ptr<PyFuture>(self)->call.poll();  // So it no longer counts as given up.
    call_back(callback, self);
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
  nb::class_<PyFuture>(module, "Future", nb::is_generic(),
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
      .def("_give_up", &PyFuture::give_up)
      .def("__await__", [](PyFuture& self) {
        const bool has_thread = self.kept.comm && nb::cast<PyComm&>(self.kept.comm).has_thread();
        return support("await_result")(nb::find(self), has_thread).attr("__await__")();
      });
  module.def("wait_any", &PyFuture::wait_any, "futures"_a, "timeout"_a = nb::none(),
             "The index of a future that is done; of several, the first to have become so. After "
             "`timeout` seconds it raises TimeoutError.");
}

}  // namespace uvcoll::python
