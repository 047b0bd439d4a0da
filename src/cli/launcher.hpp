#pragma once

// What a launcher's variables say about this process, before it joins any job.

#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/environment.hpp"
#include "cli/flag_values.hpp"
#include "join/launchers/launch_handoff.hpp"

namespace uvcoll::cli {

inline std::optional<int> first_count_among(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (const auto text = detail::variable(name)) return parse_integer(name, *text, 1);
  }
  return std::nullopt;
}

/// How many ranks the launcher started, or nothing if none says. Launchers nest, so the one that
/// tends to be innermost comes first.
inline std::optional<int> launched_ranks() {
  return first_count_among(
      {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
}

/// How many of the job's ranks are known to share this host.
inline int ranks_on_this_host(int world) {
  if (detail::variable(detail::handoff_variable)) return world;
  return first_count_among({"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"})
      .value_or(1);
}

}  // namespace uvcoll::cli
