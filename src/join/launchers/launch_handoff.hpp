#pragma once

// How `uvcoll run` hands a rank its `RankSetup` across `exec`: inherited descriptors, and an
// environment variable that names them.

#include <string>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

inline constexpr const char* handoff_variable = "UVCOLL_TICKET";  // A released name.

std::string write_handoff(const RankSetup& setup);

/// Takes over the descriptors that `handoff` names. Throws if they are not what it says.
RankSetup accept_handoff(const std::string& handoff);

}  // namespace uvcoll::detail
