#include "join/launchers/launchers.hpp"

#include <fmt/format.h>

#include <functional>
#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "base/parse.hpp"
#include "join/launchers/claim.hpp"
#include "join/launchers/launch_handoff.hpp"

namespace uvcoll::detail {
namespace {

bool says_several(const char* name) { return env_var(name).value_or("1") != "1"; }

/// Launchers nest, and each inherits the variables of those around it. So the ones that tend to be
/// innermost come first, and Slurm comes last.
std::function<RankSetup()> recognise(const Options& options) {
  const auto by_handoff = [] { return join_by_ticket(read_ticket(*env_var(handoff_variable))); };
  const auto by_variables = [&] { return join_by_master_address("RANK", "WORLD_SIZE", options); };
  const auto by_pmix = [&] { return join_by_pmix(options); };
  const auto by_pmi = [&] { return join_by_pmi(options); };
  const auto by_slurm = [&] {
    return join_by_master_address("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", options);
  };

  if (env_var(handoff_variable)) return by_handoff;
  if (env_var("TORCHELASTIC_RUN_ID")) return by_variables;
  if (env_var("OMPI_COMM_WORLD_SIZE") && env_var("PMIX_RANK")) return by_pmix;
  if (env_var("PMI_FD")) return by_pmi;
  if (env_var("PMIX_RANK")) return by_pmix;
  if (says_several("WORLD_SIZE") || env_var("RANK").value_or("0") != "0") return by_variables;
  if (says_several("OMPI_COMM_WORLD_SIZE")) {
    throw Error("this mpirun offers no PMIx; use Open MPI 4 or later, or MPICH's mpiexec");
  }
  if (says_several("PMI_SIZE") || env_var("PMI_PORT")) {
    throw Error(
        "this launcher offers PMI, but not on PMI_FD; use mpiexec without -pmi-port, or "
        "`srun --mpi=pmi2`");
  }
  if (!says_several("SLURM_STEP_NUM_TASKS")) return nullptr;
  if (env_var("MASTER_ADDR")) return by_slurm;
  throw Error("this srun gives its tasks no way to find each other; add --mpi=pmix or --mpi=pmi2");
}

}  // namespace

int launcher_integer(const char* name, int least, int most) {
  const auto text = env_var(name);
  if (!text) throw UsageError(fmt::format("this job needs {} to be set too", name));
  try {
    return parse_integer(name, *text, least, most);
  } catch (const UsageError&) {
    throw UsageError(
        fmt::format("{} is \"{}\", which is not a number from {} to {}", name, *text, least, most));
  }
}

RankSetup join_launchers_job(const Options& options) {
  const std::function<RankSetup()> join = recognise(options);
  if (!join) return {};
  Descriptor claim = claim_launchers_job();
  RankSetup setup = join();
  setup.claim = std::move(claim);
  return setup;
}

}  // namespace uvcoll::detail
