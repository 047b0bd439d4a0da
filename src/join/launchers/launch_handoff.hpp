#pragma once

// How `uvcoll run` hands a rank its `RankSetup`. An environment variable names a socket of the
// supervisor's, on which each `init` asks for its place in the rank's next job:
//
//   rank:        which rank it is
//   supervisor:  a grant, with the job's sockets and shared memory; or a refusal, with the reason
//
// So a rank holds nothing between its jobs that a fork could copy, or a plugin take with it.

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

void send_grant(Channel& channel, RankSetup setup);
/// The supervisor's answer to `rank`. Throws if that is a refusal, or malformed.
RankSetup read_grant(Channel::Frame& frame, int rank);

/// Waits for the supervisor, but for no other rank.
RankSetup join_by_ticket(const Ticket& ticket, const Options& options);

}  // namespace uvcoll::detail
