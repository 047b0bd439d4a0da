#include <uvcoll/init.hpp>

#include "join/launchers/launchers.hpp"
#include "join/start_job.hpp"

namespace uvcoll {

Comm init(const Options& options) {
  return detail::start_job("init", options, [&] { return detail::join_launchers_job(options); });
}

}  // namespace uvcoll
