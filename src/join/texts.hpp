#pragma once

// What ranks say through an exchange, and the checks on what comes back:
//
//   round 1:  uvcoll,VERSION,RANK,is,WORLD,HOST,NONCE
//   round 2:  uvcoll,VERSION,RANK,at,HOST_NAME,PORT,ADDRESS...,JOB
//        or:  uvcoll,VERSION,RANK,failed,REASON
//
// The first three fields are the same in every version. The first two forms end in a field of fixed
// width, so that a text that was cut short is noticed.

#include <cstddef>
#include <string>
#include <string_view>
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
  HostId host;
  Secret nonce;
};

std::string write_introduction(const Introduction& own);
/// Throws unless `texts` introduce each rank of `own`'s world, in order, with `own` among them.
std::vector<Introduction> read_introductions(const Texts& texts, const Introduction& own);

/// Leaves out the addresses that do not fit.
std::string write_address(int rank, JobId job, const PeerAddress& address);
std::string write_failure(int rank, std::string_view reason);
/// Throws unless each of `ranks` listens for `job`: a `PeerError`, if one says that it failed.
std::vector<PeerAddress> read_addresses(const Texts& texts, JobId job,
                                        const std::vector<Introduction>& ranks, int own_rank);

// A rendezvous sees these before any text is passed on, and says the same.

std::string versions_differ(int rank, int version, int own_rank);
std::string worlds_differ(int rank, int world, int own_rank, int own_world);
std::string duplicate_rank(int rank);

}  // namespace uvcoll::detail
