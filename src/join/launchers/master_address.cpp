// Ranks that are told where rank 0 is, by `MASTER_ADDR` and `MASTER_PORT`.

#include <fmt/format.h>

#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "base/fields.hpp"
#include "join/launchers/launchers.hpp"
#include "join/rendezvous/rendezvous.hpp"

namespace uvcoll::detail {
namespace {

constexpr RendezvousSettings rendezvous_variables{
    .token = "UVCOLL_TOKEN",
    .token_advice =
        "run `export UVCOLL_TOKEN=$(openssl rand -hex 32)` once, and give every rank that value",
    .port = "MASTER_PORT",
    .other_port = "UVCOLL_PORT"};

std::uint16_t rendezvous_port() {
  if (env_var("UVCOLL_PORT"))
    return static_cast<std::uint16_t>(launcher_integer("UVCOLL_PORT", 1, UINT16_MAX));
  const int port = launcher_integer("MASTER_PORT", 1, UINT16_MAX);
  // torchrun's agent may have that one, for a protocol of its own.
  if (env_var("TORCHELASTIC_USE_AGENT_STORE") != "True") return static_cast<std::uint16_t>(port);
  return static_cast<std::uint16_t>(port == UINT16_MAX ? port - 1 : port + 1);
}

Spread spread_of(int world) {
  const auto on_this_host = env_var("LOCAL_WORLD_SIZE");
  if (!on_this_host) return Spread::unknown;
  return number_in<int>(*on_this_host) == world ? Spread::one_host : Spread::several_hosts;
}

}  // namespace

RankSetup join_by_master_address(const char* rank, const char* world, const Options& options) {
  const int ranks = launcher_integer(world, 1);
  JoiningRank self(launcher_integer(rank), ranks, options);
  if (self.world == 1) return {};
  const auto name = env_var("MASTER_ADDR");
  if (!name) {
    throw UsageError(
        fmt::format("{} is {}, so MASTER_ADDR and MASTER_PORT must be set too", world, self.world));
  }
  return join_at({{std::string(trimmed(*name)), rendezvous_port()},
                  std::string(env_var("UVCOLL_TOKEN").value_or("")),
                  spread_of(self.world),
                  rendezvous_variables},
                 self);
}

}  // namespace uvcoll::detail
