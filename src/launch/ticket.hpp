#pragma once

// How `uvcoll run` hands a rank its placement across `exec`: inherited descriptors, and an
// environment variable that names them.

#include <string>

#include "transport/placement.hpp"

namespace uvcoll::detail {

inline constexpr const char* ticket_variable = "UVCOLL_TICKET";

std::string write_ticket(const Placement& placement);

/// Takes over the descriptors that the ticket names. Throws if they are not what it says.
Placement redeem_ticket(const std::string& ticket);

}  // namespace uvcoll::detail
