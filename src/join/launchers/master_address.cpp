// Ranks that are told where rank 0 is, by `MASTER_ADDR` and `MASTER_PORT`.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "base/fields.hpp"
#include "join/launchers/launchers.hpp"
#include "join/quote.hpp"
#include "join/rendezvous/host_and_port.hpp"
#include "join/rendezvous/rendezvous.hpp"

namespace uvcoll::detail {
namespace {

constexpr RendezvousSettings rendezvous_variables{
    .token = "UVCOLL_TOKEN",
    .token_advice =
        "run `export UVCOLL_TOKEN=$(openssl rand -hex 32)` once, and give every rank that value",
    .port = "MASTER_PORT",
    .other_port = "UVCOLL_PORT",
    .several_hosts =
        "set its MASTER_ADDR to this host's own name or address, or set LOCAL_WORLD_SIZE or "
        "UVCOLL_IFACE"};

constexpr std::size_t ports_beside_agent = 8;

/// Kubernetes sets NAME_PORT to "tcp://ADDRESS:PORT" for each Service, whatever its name.
bool is_set_by_kubernetes(const char* name) {
  return env_var(name).value_or("").find("://") != std::string_view::npos;
}

int master_port(std::uint16_t port_in_address) {
  const std::optional<std::string_view> text = env_var("MASTER_PORT");
  const int implied = !text                                 ? port_in_address
                      : is_set_by_kubernetes("MASTER_PORT") ? split_master_address(*text).port
                                                            : 0;
  return implied != 0 ? implied : launcher_integer("MASTER_PORT", 1, UINT16_MAX);
}

std::vector<std::uint16_t> rendezvous_ports(std::uint16_t port_in_address, PortRange range) {
  std::vector<std::uint16_t> ports;
  const auto add = [&](int port) { ports.push_back(static_cast<std::uint16_t>(port)); };
  if (env_var("UVCOLL_PORT") && !is_set_by_kubernetes("UVCOLL_PORT")) {
    add(launcher_integer("UVCOLL_PORT", 1, UINT16_MAX));
    return ports;
  }
  const int port = master_port(port_in_address);
  if (env_var("TORCHELASTIC_USE_AGENT_STORE") != "True") {
    add(port);
    return ports;
  }
  // torchrun's agent has that one, for a protocol of its own, and has made sure of no other.
  add(port == UINT16_MAX ? port - 1 : port + 1);
  const int last = range.first != 0 ? range.last : UINT16_MAX;
  for (int next = range.first != 0 ? range.first : port + 2;
       next <= last && ports.size() != ports_beside_agent; ++next) {
    if (next != port && next != ports.front()) add(next);
  }
  return ports;
}

Spread spread_of(const Launch& launch, int world) {
  const auto given = env_var("LOCAL_WORLD_SIZE");
  const std::optional<int> on_this_host = given ? number_in<int>(*given) : launch.local_world;
  if (!given && !on_this_host) return Spread::unknown;
  return on_this_host == world ? Spread::one_host : Spread::several_hosts;
}

/// Those of torchrun's variables that are the same for all of a job's ranks.
std::vector<const char*> variables_of_run(Spread spread) {
  if (!env_var("TORCHELASTIC_RUN_ID")) return {};
  // An agent counts only the restarts that its own workers have caused.
  if (spread == Spread::several_hosts) return {"TORCHELASTIC_RUN_ID"};
  return {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"};
}

/// And those of Slurm's. People make one job of several steps, and even of several allocations.
std::vector<const char*> variables_of_allocation(const RendezvousPoint& point, int world) {
  const bool is_one_step =
      point.spread == Spread::one_host || launcher_number("SLURM_STEP_NUM_TASKS") == world;
  const bool may_span_allocations = !point.token.empty() &&
                                    launcher_number("SLURM_JOB_NUM_NODES") == 1 && !is_one_step &&
                                    launcher_number("SLURM_NTASKS") != world;
  if (env_var("SLURM_HET_SIZE") || may_span_allocations) return {};
  if (!is_one_step && env_var("SLURM_STEP_NUM_TASKS"))
    return {"SLURM_JOB_ID", "SLURM_RESTART_COUNT"};
  return {"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID"};
}

/// Keeps jobs apart that have been given the same port.
void identify(RendezvousPoint& point, int world) {
  std::vector<std::string> shown;
  const auto id_from = [&](const std::vector<const char*>& names, std::uint16_t port = 0) {
    std::string all;
    for (const char* name : names) {
      if (const auto value = env_var(name))
        all += shown.emplace_back(fmt::format("{}={}", name, *value));
    }
    return all.empty() ? 0 : Secret::hash_of({text_bytes(all), bytes_of(port)}).first_bits();
  };
  // The ports beside two agents overlap, and both runs are called "none" by default.
  const std::uint16_t port = point.ports.front();
  point.identity = env_var("UVCOLL_JOB_ID")
                       ? JobIdentity{id_from({"UVCOLL_JOB_ID"}, port)}
                       : JobIdentity{id_from(variables_of_run(point.spread), port),
                                     id_from(variables_of_allocation(point, world))};
  point.identity_source = fmt::format("{}", fmt::join(shown, ", "));
}

void check_is_one_host(const std::string& host) {
  if (!host.empty() && host.find_first_of("[],$/ \t\n") == std::string::npos) return;
  throw UsageError(fmt::format(
      "MASTER_ADDR is {}, which is not the name or address of one host; under Slurm, use "
      "`$(scontrol show hostnames | head -n 1)`",
      quote(env_var("MASTER_ADDR").value_or(""))));
}

}  // namespace

RankSetup join_by_master_address(const Launch& launch, const Options& options) {
  const Launcher& launcher = *launch.launcher;
  const auto address = env_var("MASTER_ADDR");
  if (!launcher.advice.empty() && (!address || !launch.world)) {
    throw Error(fmt::format("{}{}", launcher.advice,
                            launch.world ? "; or set MASTER_ADDR and MASTER_PORT" : ""));
  }
  const int world = launcher_integer(launcher.world, 1);
  JoiningRank self(launcher_integer(launcher.rank), world, options);
  if (world == 1) return {};
  if (!address) {
    throw UsageError(fmt::format("{} is {}, so MASTER_ADDR and MASTER_PORT must be set too",
                                 launcher.world, world));
  }
  const auto [host, port] = split_master_address(*address);
  RendezvousPoint point{host, rendezvous_ports(port, options.port_range),
                        std::string(env_var("UVCOLL_TOKEN").value_or("")), rendezvous_variables,
                        spread_of(launch, world)};
  if (point.spread != Spread::one_host) check_is_one_host(host);
  identify(point, world);
  return join_at(point, self);
}

}  // namespace uvcoll::detail
