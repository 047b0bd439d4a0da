#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <uvcoll/options.hpp>

#include "base/clock.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// What a rank knows while it joins.
struct JoiningRank {
  struct Interface {
    std::string name;  // Empty for any.
    std::string_view setting;
  };

  /// Throws a `UsageError` for a rank or world out of range.
  JoiningRank(int given_rank, int given_world, const Options& options);

  /// Throws a `UsageError` if the chosen interface has no address.
  void check_interface() const;

  /// Sets the deadline to `timeout` from now, and `extra` more.
  void start_waiting(std::chrono::milliseconds extra = {});
  /// How long is left before `deadline`, but at most `most`.
  [[nodiscard]] Clock::duration time_left(Clock::duration most) const;
  [[nodiscard]] bool overdue() const { return Clock::now() >= deadline; }

  int rank;
  int world;
  std::string host_name;
  HostId host;
  Interface interface;
  std::chrono::milliseconds host_timeout;
  std::chrono::milliseconds timeout;
  Clock::time_point deadline;

  /// Goes into the job's secret, where the exchange is not private. Otherwise all zeros.
  Secret key{};
  /// Addresses that the exchange has seen to work, which other ranks should try first.
  IpAddresses proven{};
};

}  // namespace uvcoll::detail
