#include <fmt/core.h>

#include <atomic>
#include <string>
#include <uvcoll/errors.hpp>
#include <uvcoll/init.hpp>

#include "launch/environment.hpp"
#include "launch/ticket.hpp"
#include "loop/membership.hpp"

namespace uvcoll {

namespace {

/// Many worlds of one would each give a plausible, wrong answer.
void refuse_other_launchers() {
  for (const char* name :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::string_view world = detail::variable(name).value_or("1"); world != "1") {
      throw Error(fmt::format(
          "init: {} is {}, but uvcoll cannot join that launcher's job; start it with `uvcoll run`",
          name, world));
    }
  }
}

detail::Placement find_placement() {
  const auto ticket = detail::variable(detail::ticket_variable);
  if (!ticket) {
    refuse_other_launchers();
    return {};
  }
  static std::atomic_flag redeemed;
  if (redeemed.test_and_set()) throw UsageError("init: this process has already joined its job");
  return detail::redeem_ticket(std::string(*ticket));
}

}  // namespace

Comm init(const Options& options) {
  detail::check_options(options);
  const detail::Diagnostics diagnostics = detail::diagnostics_from_env();
  return detail::Membership::whole_job(
      detail::Runtime::start(find_placement(), options, diagnostics));
}

}  // namespace uvcoll
