#pragma once

#include <uvcoll/comm.hpp>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/options.hpp>

namespace uvcoll {

/// Joins the job that a launcher started. With no launcher, it makes a world of one.
/// It is a `UsageError` to call it while this process has a launcher's job open.
[[nodiscard]] UVCOLL_EXPORT Comm init(const Options& options = Options::from_env());

}  // namespace uvcoll
