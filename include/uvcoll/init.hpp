#pragma once

#include <uvcoll/comm.hpp>
#include <uvcoll/options.hpp>

namespace uvcoll {

/// Joins the job that a launcher started. With no launcher, it makes a world of one.
[[nodiscard]] Comm init(const Options& options = Options::from_env());

}  // namespace uvcoll
