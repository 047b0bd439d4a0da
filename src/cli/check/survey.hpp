#pragma once

// What `uvcoll check` finds out about a job, before it judges any of it.

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <uvcoll/comm.hpp>
#include <vector>

#include "join/launchers/launchers.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::cli::check {

/// One rank's view of its host. It travels as it is.
struct RankFacts {
  static RankFacts of_this_process(bool shares_memory);

  std::bitset<1024> allowed_cores;
  std::int64_t online_cores;
  double cpu_quota;  // 0 for none, as are the limits.
  std::uint64_t memory_limit;
  std::uint64_t open_files;
  std::uint64_t processes;
  bool shares_memory;
  // Only from a host's lowest rank, and not for an address that is translated on the way.
  std::array<char, 16> interface{};
  int mtu = 0;
};

struct Host {
  std::string name;
  std::string label;  // The name, with its lowest rank if another host has that name too.
  std::vector<int> ranks;
  std::vector<std::uint16_t> ports;
  std::optional<detail::IpAddress> address;
};

/// One way between the lowest ranks of two hosts. It travels as it is.
struct Link {
  enum class State : std::uint8_t { ok, slow, stalled, blocked };

  int from;  // The index of a host.
  int to;
  State state;
  double latency_us = 0;  // Half of a round trip; 0 if it was not measured, as is the next.
  double megabits = 0;
};

struct Problem {
  enum class Severity : std::uint8_t { warning, slow, error };

  Severity severity;
  std::string what;
  std::string advice;
};

struct Survey {
  detail::Launches launches;
  Options options;
  int world = 0;  // 0 if it is not known.
  std::vector<Host> hosts;
  std::vector<RankFacts> ranks;  // Empty unless they have joined.
  std::vector<Link> links;
  std::vector<Problem> failures;  // Of the check itself.
};

/// In the order of their lowest ranks. With no directory, there is just this one.
std::vector<Host> hosts_in(const std::vector<detail::PeerAddress>& directory, int world);

/// Every rank calls it. On rank 0 it fills in the ranks' facts.
void gather_facts(Comm& comm, bool shares_memory, Survey& survey);

/// Every rank calls it. On each host's lowest rank it fills in the links.
void time_links(Comm& comm, Survey& survey);

/// The cores that any of its ranks may use, and the tightest of their limits.
RankFacts facts_of(const Host& host, const Survey& survey);

/// The worst first.
std::vector<Problem> problems_in(const Survey& survey);
int status_of(const std::vector<Problem>& problems);

std::string report_as_json(const Survey& survey);
std::string report_as_text(const Survey& survey);

}  // namespace uvcoll::cli::check
