#pragma once

#include <string>

#include "launch/outcome.hpp"

namespace uvcoll::detail {

inline constexpr int timed_out_status = 124;

/// The first cause's status, as a shell would give it; 0 if the job succeeded.
int status_of(const JobOutcome& job);

/// Lines that list the losses, and tell the cause of a failure from its consequences.
std::string summary_of(const JobOutcome& job);

}  // namespace uvcoll::detail
