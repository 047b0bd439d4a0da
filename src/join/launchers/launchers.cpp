#include "join/launchers/launchers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/parse.hpp"
#include "base/processes.hpp"
#include "join/launchers/claim.hpp"
#include "join/launchers/launch_handoff.hpp"

namespace uvcoll::detail {
namespace {

RankSetup join_by_handoff(const Launch& /*launch*/, const Options& options) {
  return join_by_ticket(read_ticket(env_var(handoff_variable).value_or("")), options);
}

constexpr std::string_view advice_on_pmi =
    "this launcher offers PMI, but not on PMI_FD; use mpiexec without -pmi-port, or "
    "`srun --mpi=pmi2`";

/// Launchers nest, and each inherits the variables of those around it. Where nothing shows which is
/// the innermost, the first here is taken for it.
// clang-format off
constexpr auto launchers = std::to_array<Launcher>({
  {"uvcoll run", handoff_variable, nullptr, nullptr, nullptr, join_by_handoff},
  {"torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE",
   join_by_master_address},
  {"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "OMPI_COMM_WORLD_SIZE",
   "OMPI_COMM_WORLD_LOCAL_SIZE", join_by_pmix, "", has_pmix_library},
  {"a launcher with PMI, as mpiexec and srun --mpi=pmi2 are", "PMI_FD", "PMI_RANK", "PMI_SIZE",
   "MPI_LOCALNRANKS", join_by_pmi, "", has_pmi_socket},
  {"a launcher with PMIx, as srun --mpi=pmix is", "PMIX_RANK", "PMIX_RANK", "SLURM_STEP_NUM_TASKS",
   nullptr, join_by_pmix, "", has_pmix_library},
  {"RANK and WORLD_SIZE", nullptr, "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", join_by_master_address},
  {"an mpirun without PMIx", nullptr, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
   "OMPI_COMM_WORLD_LOCAL_SIZE", join_by_master_address,
   "this mpirun offers no PMIx; use Open MPI 4 or later, or MPICH's mpiexec"},
  {"a launcher with no PMI_FD, as Cray's are", nullptr, "PMI_RANK", "PMI_SIZE", "PMI_LOCAL_SIZE",
   join_by_master_address, advice_on_pmi},
  {"MVAPICH's mpirun_rsh", nullptr, "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE",
   "MV2_COMM_WORLD_LOCAL_SIZE", join_by_master_address, advice_on_pmi},
  {"mpiexec -pmi-port", "PMI_PORT", "PMI_ID", "PMI_SIZE", "MPI_LOCALNRANKS", join_by_master_address,
   advice_on_pmi},
  {"flux run", nullptr, "FLUX_TASK_RANK", "FLUX_JOB_SIZE", nullptr, join_by_master_address,
   "this flux run gives its tasks no way to find each other; add -o pmi=simple"},
  {"srun", nullptr, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", nullptr, join_by_master_address,
   "this srun gives its tasks no way to find each other; add --mpi=pmix or --mpi=pmi2"},
});
// clang-format on

std::optional<std::string_view> value_of(const char* name) {
  return name != nullptr ? env_var(name) : std::nullopt;
}

/// Those that are set.
std::vector<const char*> variables_of(const Launcher& launcher) {
  std::vector<const char*> names;
  for (const char* name : {launcher.mark, launcher.rank, launcher.world}) {
    if (value_of(name) && std::ranges::count(names, std::string_view(name)) == 0) {
      names.push_back(name);
    }
  }
  return names;
}

bool is_present(const Launcher& launcher) {
  if (launcher.join == join_by_pmix && !env_var("PMIX_RANK")) return false;
  if (launcher.mark != nullptr) return env_var(launcher.mark).has_value();
  return env_var(launcher.world).value_or("1") != "1" ||
         (launcher.is_by_hand() && env_var(launcher.rank).value_or("0") != "0");
}

Launch launch_by(const Launcher& launcher) {
  if (launcher.join != join_by_handoff) {
    return {&launcher, launcher_number(launcher.rank), launcher_number(launcher.world),
            launcher_number(launcher.local_world)};
  }
  const Ticket ticket = read_ticket(env_var(handoff_variable).value_or(""));
  return {&launcher, ticket.rank, ticket.world, ticket.world};
}

/// The daemons of mpiexec and srun start without the variables of whoever called those, but hand
/// them to the ranks together with their own, which are PMI's or PMIx's.
bool only_passes_on(pid_t process, const Launcher& launcher) {
  if (launcher.mark == nullptr || std::string_view(launcher.mark).starts_with("PMI")) return false;
  const std::string name = name_of_process(process);
  return name == "hydra_pmi_proxy" || name == "slurmstepd";
}

/// How many of this process's ancestors were started with the same variables. The further in a
/// launcher is, the fewer.
int depth_of(const Launch& launch) {
  int depth = 0;
  for (auto process = parent_process_of(::getpid()); process.value_or(0) != 0;
       process = parent_process_of(*process)) {
    const std::string environment = initial_environment_of(*process);
    const std::vector<std::string_view> entries = fields_of(environment, {"\0", 1});
    const auto inherited = [&](const char* name) {
      // NOLINTNEXTLINE(concurrency-mt-unsafe): we never set any.
      return std::ranges::count(entries, fmt::format("{}={}", name, std::getenv(name))) != 0;
    };
    if (!std::ranges::all_of(variables_of(*launch.launcher), inherited)) {
      return depth + (only_passes_on(*process, *launch.launcher) ? 1 : 0);
    }
    ++depth;
  }
  return depth;
}

/// Whether `later` is the one to go by, though `earlier` comes first in the table.
bool displaces(const Launch& later, const Launch& earlier) {
  // A batch script may export the world, and leave each rank's number to srun.
  if (!earlier.rank && later.rank && earlier.world == later.world) return true;
  if (later.launcher->mark != nullptr) return depth_of(later) < depth_of(earlier);

  // Mere numbers may be meant for something else, unless they make several ranks of each process.
  const int outer = earlier.world.value_or(0);
  const int inner = later.world.value_or(0);
  if (!later.launcher->is_by_hand() || !later.rank || !env_var("MASTER_ADDR") || outer <= 0 ||
      inner <= outer || inner % outer != 0) {
    return false;
  }
  // A tie is a script that has replaced itself, or else a launcher that has forwarded old numbers.
  const bool fits =
      *later.rank / (inner / outer) == earlier.rank || *later.rank % outer == earlier.rank;
  return depth_of(later) < depth_of(earlier) + (fits ? 1 : 0);
}

}  // namespace

std::string Launch::evidence() const {
  std::vector<std::string> settings;
  for (const char* name : variables_of(*launcher)) {
    settings.push_back(fmt::format("{}={}", name, env_var(name).value_or("")));
  }
  return fmt::format("{}", fmt::join(settings, ", "));
}

std::string Launch::describe() const { return fmt::format("{} ({})", launcher->name, evidence()); }

Launches Launches::recognise() {
  std::vector<Launch> all;
  for (const Launcher& launcher : launchers) {
    // A process has one connection to PMIx, whichever launcher is behind it.
    const auto is_same = [&](const Launch& found) {
      return launcher.join == join_by_pmix && found.launcher->join == join_by_pmix;
    };
    if (is_present(launcher) && std::ranges::none_of(all, is_same)) {
      all.push_back(launch_by(launcher));
    }
  }
  const auto is_usable = [](const Launch& launch) {
    return launch.launcher->is_usable == nullptr || launch.launcher->is_usable();
  };
  if (all.size() > 1 && env_var("MASTER_ADDR") && !is_usable(all.front())) all.erase(all.begin());
  if (all.empty()) return {};

  auto chosen = all.begin();
  for (auto other = chosen + 1; other != all.end(); ++other) {
    if (displaces(*other, *chosen)) chosen = other;
  }
  Launches launches{*chosen, {}};
  for (const Launch& other : all) {
    const auto is_same = [&](const Launch& known) { return other.agrees_with(known); };
    if (!is_same(*chosen) && std::ranges::none_of(launches.others, is_same)) {
      launches.others.push_back(other);
    }
  }
  return launches;
}

std::vector<std::string> Launches::disagreements() const {
  std::vector<std::string> texts;
  if (!chosen || !chosen->world) return texts;
  for (const Launch& other : others) {
    if (!other.world) continue;
    // As when srun starts one torchrun on each host.
    const bool starts_hosts = chosen->local_world && other.local_world.value_or(1) == 1 &&
                              other.world < chosen->world &&
                              *other.world <= *chosen->world / std::max(*chosen->local_world, 1);
    if (starts_hosts || other.agrees_with(*chosen)) continue;
    texts.push_back(fmt::format(
        "launchers disagree: this process joins as rank {} of {}, by {}, and not by {}",
        chosen->rank.value_or(0), *chosen->world, chosen->describe(), other.describe()));
  }
  return texts;
}

std::optional<int> launcher_number(const char* name) {
  return number_in<int>(value_of(name).value_or(""));
}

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
  Launches launches = Launches::recognise();
  if (!launches.chosen) return {};
  Launch& launch = *launches.chosen;
  const auto warn = [&] {
    for (const std::string& text : launches.disagreements()) {
      Log{launch.rank, std::nullopt}.write(LogLevel::warn,
                                           fmt::format("{}; {}", text, advice_on_disagreement));
    }
  };
  warn();
  Descriptor claim = claim_launchers_job();
  RankSetup setup = launch.launcher->join(launch, options);
  setup.claim = std::move(claim);
  if (std::exchange(launch.world, setup.world) != setup.world) warn();  // Only PMIx itself knew.
  return setup;
}

}  // namespace uvcoll::detail
