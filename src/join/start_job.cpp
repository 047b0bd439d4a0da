#include "join/start_job.hpp"

#include <fmt/format.h>

#include <uvcoll/errors.hpp>

#include "join/options.hpp"
#include "join/regroup/by_vote.hpp"
#include "loop/group_handle.hpp"

namespace uvcoll::detail {

RankSetup join_as(std::string_view caller, const std::function<RankSetup()>& join) {
  const auto message_of = [caller](const Error& error) {
    return fmt::format("{}: {}", caller, error.what());
  };
  try {
    return join();
  } catch (const UsageError& error) {
    // One about a variable of ours begins with that variable, wherever it is read.
    if (std::string_view(error.what()).starts_with("UVCOLL_IFACE: ")) throw;
    throw UsageError(message_of(error));
  } catch (const MismatchError& error) {
    throw MismatchError(message_of(error));
  } catch (const TimeoutError& error) {
    throw TimeoutError(message_of(error));
  } catch (const PeerError& error) {
    throw PeerError(error.rank(), message_of(error));
  } catch (const Error& error) {
    throw Error(message_of(error));
  }
}

Comm start_job(std::string_view caller, const Options& options,
               const std::function<RankSetup()>& join) {
  check_options(options);
  const DiagnosticSettings diagnostics = diagnostics_from_env();
  // Nobody joins the thread of a `regroup`, which has no time for the loader.
  if (options.survive) stay_loaded();
  RankSetup setup = join_as(caller, join);
  if (options.survive && !setup.regroup) setup.regroup = regroup_alone(setup.origin());
  return GroupHandle::whole_job(Runtime::start(std::move(setup), options, diagnostics));
}

}  // namespace uvcoll::detail
