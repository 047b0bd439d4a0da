#include "base/thread.hpp"

#include <fmt/format.h>

#include <system_error>
#include <uvcoll/errors.hpp>

#include "base/signals_blocked.hpp"

namespace uvcoll::detail {

Thread::Thread(const char* name, void* (*run)(void*), void* argument) {
  const SignalsBlocked inherited;
  pthread_t id{};
  if (const int error = ::pthread_create(&id, nullptr, run, argument); error != 0) {
    throw Error(fmt::format(
        "could not start the library's thread: {}. Raise the limit on threads (`ulimit -u`, or the "
        "cgroup's pids.max) or on memory for its stack (`ulimit -v`), or use Progress::caller",
        std::generic_category().message(error)));
  }
  id_ = id;
  ::pthread_setname_np(id, name);
}

bool Thread::join(Deadline deadline) noexcept {
  using namespace std::chrono;
  if (!id_) return true;
  const nanoseconds until =
      system_clock::now().time_since_epoch() + (deadline ? *deadline - Clock::now() : forever);
  const timespec limit{floor<seconds>(until).count(), (until % 1s).count()};
  if (::pthread_timedjoin_np(*id_, nullptr, &limit) == 0) id_.reset();
  return !id_;
}

}  // namespace uvcoll::detail
