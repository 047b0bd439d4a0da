#pragma once

// What ranks say through an exchange, and the checks on what comes back:
//
//   round 1:  uvcoll,VERSION,RANK,is,WORLD,ENCRYPT,SURVIVE,KERNEL,HOST,NONCE
//   round 2:  uvcoll,VERSION,RANK,at,HOST,HOST_NAME,PORT,MEMORY,VOTE_PORT,ADDRESS...,JOB
//   round 3:  uvcoll,VERSION,RANK,tried,AGAIN,REPORT,BLOCKED...,JOB
//   2 and 3:  uvcoll,VERSION,RANK,failed,REASON
//
// The first three fields are the same in every version. All forms but the last end in a field of
// fixed width, so that a text that was cut short is noticed.

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <uvcoll/errors.hpp>
#include <vector>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// By rank.
using Texts = std::vector<std::string>;

/// With a command around it, this fits the 1 KiB of a line of PMI.
inline constexpr std::size_t longest_text = 768;

struct Introduction {
  int rank;
  int world;
  bool encrypts;
  bool survives;
  HostId kernel;
  HostId host;
  std::string nonce;  // A `Secret`, in hexadecimal.
};

/// What came of a rank's tries to reach the other hosts.
struct Findings {
  std::vector<int> blocked;
  std::string report;         // On the first of those.
  bool inconclusive = false;  // Any that there are took the connection, and may be merely slow.
};

std::string write_introduction(const Introduction& own);
/// Throws unless `texts` introduce each rank of `own`'s world, in order, with `own` among them.
std::vector<Introduction> read_introductions(const Texts& texts, const Introduction& own);

/// A rank has said that it could not join.
class GaveUp : public PeerError {
 public:
  using PeerError::PeerError;
};

/// Leaves out the addresses that do not fit.
std::string write_address(int rank, JobId job, const PeerAddress& address);
std::string write_failure(int rank, std::string_view reason);
/// Throws unless each rank listens for `job`: `GaveUp`, if one says that it failed.
std::vector<PeerAddress> read_addresses(const Texts& texts, JobId job, int world, int own_rank);

/// Leaves out what does not fit.
std::string write_findings(int rank, JobId job, const Findings& findings);
/// Throws as `read_addresses` does.
std::vector<Findings> read_findings(const Texts& texts, JobId job, int world, int own_rank);

// A rendezvous sees these before any text is passed on, and says the same.

std::string versions_differ(int rank, int version, int own_rank);
std::string worlds_differ(int rank, int world, int own_rank, int own_world);
std::string duplicate_rank(int rank);

/// The switches in which a job's ranks must be alike. A supervisor checks them too.
class SharedSwitches {
 public:
  /// Notes one rank's, and returns the complaint if they differ from an earlier rank's.
  std::optional<std::string> add(int rank, bool encrypts, bool survives);

 private:
  // A rank with each, off and on, if there is one.
  std::array<std::optional<int>, 2> by_encrypt_;
  std::array<std::optional<int>, 2> by_survive_;
};

}  // namespace uvcoll::detail
