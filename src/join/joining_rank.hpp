#pragma once

#include <string>
#include <string_view>
#include <uvcoll/options.hpp>

#include "join/join_timer.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// What a rank knows while it joins.
struct JoiningRank {
  struct Interface {
    std::string wanted;  // As `choose_addresses` takes it.
    std::string_view setting;
  };

  /// Throws a `UsageError` for a rank or world out of range.
  JoiningRank(int given_rank, int given_world, const Options& given_options);

  /// Throws a `UsageError` if the chosen interface has no address.
  void check_interface() const;
  /// Notes an address at which another host has seen this one.
  void add_proven(const IpAddress& address);

  int rank;
  int world;
  Options options;
  std::string host_name;
  /// Unix sockets reach as far as one user in one network namespace of one kernel. But clones of a
  /// virtual machine share this number too, so only `host` proves that they do.
  HostId kernel;
  HostId host;  // The same, and the host's name.
  Interface interface;
  JoinTimer timer;

  /// Goes into the job's secret, where the exchange is not private. Otherwise all zeros.
  Secret key{};
  /// Addresses that the exchange has seen to work, which other ranks should try first.
  IpAddresses proven{};
};

}  // namespace uvcoll::detail
