#pragma once

#include <functional>
#include <string>
#include <uvcoll/comm.hpp>
#include <uvcoll/detail/export.hpp>
#include <uvcoll/options.hpp>
#include <vector>

namespace uvcoll {

/// Takes this rank's text and gives every rank's, by rank. `MPI_Allgather` or any key-value store
/// makes one in a few lines. A text is at most 768 printable ASCII characters, with no blanks.
using Exchange = std::function<std::vector<std::string>(const std::string& mine)>;

/// Where the ranks of a job meet, if they have no `Exchange`.
struct UVCOLL_PUBLIC Rendezvous {
  /// Rank 0's "HOST:PORT". The host is a name, an IPv4 address or an IPv6 address in brackets.
  std::string address;
  /// The secret that the ranks share. Ranks on one host need none.
  std::string token{};
  /// The network interface for the job's links. If empty, `UVCOLL_IFACE` or any that works.
  std::string interface{};
};

/// Makes a new job of `world` ranks, each of which calls this. `exchange` runs only inside the
/// call, on this thread, equally often on every rank, and what it throws reaches the caller. It
/// carries the job's secret.
[[nodiscard]] UVCOLL_EXPORT Comm connect(int rank, int world, const Exchange& exchange,
                                         Options options = Options::from_env());

/// Makes a new job of `world` ranks, for which rank 0 waits at `where` within `join_timeout`.
[[nodiscard]] UVCOLL_EXPORT Comm connect(int rank, int world, const Rendezvous& where,
                                         Options options = Options::from_env());

}  // namespace uvcoll
