#pragma once

// An exchange for ranks that know only where rank 0 is. It is the server, and the others are its
// clients: over a Unix socket on its own host, and over TCP from the rest.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "join/joining_rank.hpp"
#include "transport/tcp/tls.hpp"

namespace uvcoll::detail {

/// What a launcher has said of where the ranks are.
enum class Spread : std::uint8_t { unknown, one_host, several_hosts };

/// How the user sets things, for the advice in errors.
struct RendezvousSettings {
  std::string_view token;
  std::string_view token_advice;
  std::string_view port;
  std::string_view other_port;     // For one that is taken.
  std::string_view several_hosts;  // For a rank 0 that has been told of loopback.
};

struct RendezvousPoint {
  std::string host;
  std::vector<std::uint16_t> ports;  // Rank 0 takes the first that is free.
  std::string token;                 // Without one, only a Unix socket is used.
  RendezvousSettings settings;
  Spread spread = Spread::unknown;
  JobIdentity identity{};
  std::string identity_source{};  // The variables that it was made of, for errors.
};

/// Joins the job whose ranks meet at `point`.
RankSetup join_at(const RendezvousPoint& point, JoiningRank& self);

}  // namespace uvcoll::detail
