#include "common/interpreter.hpp"

#include <cxxabi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <memory>

namespace uvcoll::python {
namespace {

/// Before Python 3.14, a daemon thread that asks for the GIL during finalization is unwound, which
/// no destructor survives. Later versions leave it asleep, and so does this.
template <class Take>
void take_gil(Take take) noexcept {
  try {
    take();
  } catch (const abi::__forced_unwind&) {
    while (true) ::pause();
  }
}

template <class Kind>
const Kind* as(const Error& error) {
  return dynamic_cast<const Kind*>(&error);
}

const char* class_of(const Error& error) {
  if (as<UsageError>(error)) return "UsageError";
  if (as<CancelledError>(error)) return "CancelledError";
  if (as<MismatchError>(error)) return "MismatchError";
  if (as<DeadlockError>(error)) return "DeadlockError";
  if (as<TimeoutError>(error)) return "TimeoutError";
  if (as<PeerError>(error)) return "PeerError";
  return as<RankError>(error) ? "RankError" : "Error";
}

using Reference = std::unique_ptr<PyObject, void (*)(PyObject*)>;

Reference own(PyObject* object) { return {object, Py_DecRef}; }

/// Null if that has raised.
Reference to_python(const Error& error) {
  const Reference errors = own(PyImport_ImportModule("uvcoll.errors"));
  if (!errors) return own(nullptr);
  // A peer's text may have been cut in the middle of a character.
  const Reference text = own(PyUnicode_DecodeUTF8(
      error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "backslashreplace"));
  if (!text) return own(nullptr);
  const auto make = [&](const char* format, auto... more) {
    return own(PyObject_CallMethod(errors.get(), class_of(error), format, text.get(), more...));
  };
  if (const auto* lost = as<PeerError>(error)) return make("Oi", lost->rank());
  const auto* failed = as<RankError>(error);
  if (failed == nullptr) return make("O");
  try {
    std::rethrow_exception(failed->cause());
  } catch (const Error& cause) {
    return make("OiO", failed->rank(), to_python(cause).get());
  }
}

}  // namespace

GilReleased::~GilReleased() {
  take_gil([this] { PyEval_RestoreThread(state_); });
}

GilHeld::GilHeld() noexcept {
  take_gil([this] { state_ = PyGILState_Ensure(); });
}

void check_signals() {
  if (::syscall(SYS_gettid) != ::getpid()) return;
  const GilHeld gil;
  if (PyErr_CheckSignals() != 0) throw Interrupted();
}

void raise_in_python(const Error& error) {
  if (const Reference exception = to_python(error)) {
    PyErr_SetObject(PyExceptionInstance_Class(exception.get()), exception.get());
  }
}

}  // namespace uvcoll::python
