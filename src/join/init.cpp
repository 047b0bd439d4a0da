#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <uvcoll/init.hpp>

#include "join/launchers/launchers.hpp"
#include "join/options.hpp"
#include "loop/group_handle.hpp"

namespace uvcoll {
namespace {

/// `exit` does not destroy a `Comm` on the stack, and its peers should not take that for a crash.
void take_leave_on_exit(const std::shared_ptr<detail::Runtime>& runtime) {
  struct Joined {
    std::weak_ptr<detail::Runtime> runtime;
    pid_t process;
  };
  const auto take_leave = [](int status, void* argument) {
    const std::unique_ptr<Joined> joined(static_cast<Joined*>(argument));
    const auto rank = joined->runtime.lock();
    if (!rank || joined->process != ::getpid()) return;
    status == 0 ? rank->depart() : rank->flush_trace();
  };
  (void)::on_exit(take_leave, std::make_unique<Joined>(Joined{runtime, ::getpid()}).release());
}

}  // namespace

Comm init(const Options& options) {
  detail::check_options(options);
  const detail::DiagnosticSettings diagnostics = detail::diagnostics_from_env();
  const auto runtime =
      detail::Runtime::start(detail::join_launchers_job(options), options, diagnostics);
  if (runtime->state.world > 1) take_leave_on_exit(runtime);
  return detail::GroupHandle::whole_job(runtime);
}

}  // namespace uvcoll
