#pragma once

// How `uvcoll run` hands a rank its `RankSetup`. An environment variable names a socket of the
// supervisor's, on which each `init` and `regroup` asks for its place in the rank's next job:
//
//   rank:        which rank it began as, and any job that it comes from
//   supervisor:  a grant, with the job's sockets and shared memory; or a refusal, with the reason
//
// So a rank holds nothing between its jobs that a fork could copy, or a plugin take with it.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <uvcoll/options.hpp>

#include "transport/control/channel.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

inline constexpr const char* handoff_variable = "UVCOLL_TICKET";  // A released name.

inline constexpr std::string_view advice_for_children =
    "a child of a rank that wants a world of one must unset UVCOLL_TICKET, RANK and WORLD_SIZE";

struct Ticket {
  JobId supervisor;  // The name of its socket.
  int rank;
  int world;  // `WORLD_SIZE` may have been changed since, by a launcher further in.
};

std::string write_ticket(const Ticket& ticket);
/// Throws if `text` is no ticket, or one of another version.
Ticket read_ticket(std::string_view text);

enum class HandoffKind : std::uint8_t { request, grant, refusal };

struct JoinRequest {
  /// The last two get no answer: the rank only says that it will not regroup.
  enum class Purpose : std::uint8_t { init, regroup, has_closed, has_given_up };

  int rank;  // The ticket's.
  Purpose purpose = Purpose::init;

  // Of the job that it comes from, unless it is for `init`.
  JobId first_job = 0;
  int generation = 0;
  std::chrono::milliseconds join_timeout{};
};

/// Throws unless `frame` is a request from one of `world` ranks.
JoinRequest read_request(const Channel::Frame& frame, int world);

void send_grant(Channel& channel, RankSetup setup);
/// The supervisor's answer. Throws if that is a refusal, or malformed.
RankSetup read_grant(Channel::Frame& frame);

/// Waits for the supervisor, but for no other rank, unless this process replaces one.
RankSetup join_by_ticket(const Ticket& ticket, const Options& options);
/// Lets `setup`'s job regroup through its supervisor, which sees every exit and says who is left.
void survive_by_ticket(RankSetup& setup, const Ticket& ticket, const Options& options);

}  // namespace uvcoll::detail
