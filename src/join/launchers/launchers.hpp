#pragma once

#include <climits>
#include <uvcoll/options.hpp>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// Recognises the launcher from the environment, and joins its job. One that it recognises but
/// cannot use is an error: many worlds of one would each give a plausible, wrong answer.
RankSetup join_launchers_job(const Options& options);

/// For torchrun, and whatever imitates it. `rank` and `world` name the variables that hold them.
RankSetup join_by_master_address(const char* rank, const char* world, const Options& options);
/// For MPICH's `mpiexec` and `srun --mpi=pmi2`.
RankSetup join_by_pmi(const Options& options);
/// For Open MPI's `mpirun` and `srun --mpi=pmix`.
RankSetup join_by_pmix(const Options& options);

/// The number in one of a launcher's variables. Throws a `UsageError` that names it otherwise.
int launcher_integer(const char* name, int least = 0, int most = INT_MAX);

}  // namespace uvcoll::detail
