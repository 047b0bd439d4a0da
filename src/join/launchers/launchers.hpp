#pragma once

#include <climits>
#include <optional>
#include <string>
#include <string_view>
#include <uvcoll/options.hpp>
#include <vector>

#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

struct Launch;

/// A row of the table of launchers. Its variables are null where it has none.
struct Launcher {
  /// Whether it is no program, but variables that a script or a pod has set.
  [[nodiscard]] bool is_by_hand() const { return mark == nullptr && advice.empty(); }

  std::string_view name;
  /// Shows that it is there. Without one, it takes a world of several to show that.
  const char* mark;
  const char* rank;
  const char* world;
  const char* local_world;
  RankSetup (*join)(const Launch&, const Options&);
  /// For one that needs `MASTER_ADDR`: what else the user could do.
  std::string_view advice{};
  /// False if this process cannot speak to it.
  bool (*is_usable)() = nullptr;
};

/// What one launcher's variables say of this process.
struct Launch {
  /// "Open MPI's mpirun (OMPI_COMM_WORLD_RANK=1, OMPI_COMM_WORLD_SIZE=2)".
  [[nodiscard]] std::string describe() const;
  /// Just the variables.
  [[nodiscard]] std::string evidence() const;
  [[nodiscard]] bool agrees_with(const Launch& other) const {
    return world == other.world && (!rank || !other.rank || rank == other.rank);
  }

  const Launcher* launcher;
  std::optional<int> rank;
  std::optional<int> world;
  std::optional<int> local_world;
};

/// The launcher whose job this process belongs to, and those around it.
struct Launches {
  static Launches recognise();

  /// For each of the others that may have been meant.
  [[nodiscard]] std::vector<std::string> disagreements() const;

  std::optional<Launch> chosen;
  std::vector<Launch> others;  // Those that number this process otherwise.
};

inline constexpr std::string_view advice_on_disagreement =
    "unset the variables of the one that is not meant";

/// Joins the launcher's job. One that it recognises but cannot use is an error: many worlds of one
/// would each give a plausible, wrong answer.
RankSetup join_launchers_job(const Options& options);

/// For torchrun, and any launcher that only numbers its processes.
RankSetup join_by_master_address(const Launch& launch, const Options& options);
/// For MPICH's `mpiexec` and `srun --mpi=pmi2`.
RankSetup join_by_pmi(const Launch& launch, const Options& options);
bool has_pmi_socket();
/// For Open MPI's `mpirun` and `srun --mpi=pmix`.
RankSetup join_by_pmix(const Launch& launch, const Options& options);
bool has_pmix_library();

/// Nothing if `name` is null or unset, or holds no number.
std::optional<int> launcher_number(const char* name);
/// The number in one of a launcher's variables. Throws a `UsageError` that names it otherwise.
int launcher_integer(const char* name, int least = 0, int most = INT_MAX);

}  // namespace uvcoll::detail
