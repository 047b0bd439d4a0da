// Ranks that are told where rank 0 is, by `MASTER_ADDR` and `MASTER_PORT`.

#include <fmt/format.h>

#include <algorithm>
#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "join/launchers/launchers.hpp"
#include "join/rendezvous/rendezvous.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view token_advice =
    "Ranks on several hosts need a secret that they share: run "
    "`export UVCOLL_TOKEN=$(openssl rand -hex 32)` once, and give every rank that value";

std::uint16_t rendezvous_port() {
  if (env_var("UVCOLL_PORT"))
    return static_cast<std::uint16_t>(launcher_integer("UVCOLL_PORT", 1, UINT16_MAX));
  const int port = launcher_integer("MASTER_PORT", 1, UINT16_MAX);
  // torchrun's agent may have that one, for a protocol of its own.
  if (env_var("TORCHELASTIC_USE_AGENT_STORE") != "True") return static_cast<std::uint16_t>(port);
  return static_cast<std::uint16_t>(port == UINT16_MAX ? port - 1 : port + 1);
}

class MasterAddress {
 public:
  MasterAddress(const JoiningRank& self, std::string name) : self_(self), name_(std::move(name)) {
    point_.local_name =
        load<JobId>(bytes_of(Secret::hash_of({bytes_of(port_), bytes_of(self.host)})).data());
    point_.advice = fmt::format(" (rank 0 is at {}, port {})", name_, port_);
    if (token_) point_.secret = Secret::hash_of({text_bytes(*token_)});
    if (token_ || on_one_host()) return;

    if (env_var("LOCAL_WORLD_SIZE")) refuse_without_token();
    // It works if all turn out to be on this host. If not, that should not take minutes to learn.
    point_.advice += fmt::format(". {}", token_advice);
    if (const IpAddresses addresses = resolve(name_);
        !std::ranges::all_of(addresses, &IpAddress::is_loopback)) {
      self_.timeout = std::min<std::chrono::milliseconds>(self_.timeout, 10s);
      self_.start_waiting();
    }
  }

  RankSetup join() {
    if (self_.rank != 0) return join_rendezvous(self_, point_, [this] { return server_address(); });
    Descriptor local = listen_locally();  // First, since its error can name a duplicate rank.
    return serve_rendezvous(self_, point_, std::move(local),
                            token_ && !on_one_host() ? listen_remotely() : Descriptor());
  }

 private:
  /// A name that resolves to loopback here proves nothing: a host's own name often does.
  [[nodiscard]] bool on_one_host() const {
    const std::optional<IpAddress> literal = IpAddress::parse(name_);
    return env_var("LOCAL_WORLD_SIZE") == std::to_string(self_.world) || name_ == "localhost" ||
           (literal && literal->is_loopback());
  }

  [[noreturn]] void refuse_without_token() const {
    throw UsageError(
        fmt::format("init: rank {} will not listen beyond loopback without UVCOLL_TOKEN. {}",
                    self_.rank, token_advice));
  }

  [[nodiscard]] ServerAddress server_address() const {
    if (on_one_host()) return {true, {}, port_};
    IpAddresses addresses = resolve(name_);
    const bool local = std::ranges::any_of(addresses, is_own);
    if (!token_ && !local && !addresses.empty()) refuse_without_token();
    return {local, token_ ? std::move(addresses) : IpAddresses(), port_};
  }

  [[nodiscard]] Descriptor listen_locally() const {
    try {
      return listen_as(point_.local_name, 0);
    } catch (const Error& error) {
      throw MismatchError(
          fmt::format("init: duplicate rank: another process on this host is already rank 0 "
                      "for port {}; give each job its own MASTER_PORT ({})",
                      port_, error.what()));
    }
  }

  [[nodiscard]] Descriptor listen_remotely() const {
    try {
      return listen_on_network(port_, "");
    } catch (const Error& error) {
      throw Error(fmt::format("init: rank 0 {}; choose another with UVCOLL_PORT", error.what()));
    }
  }

  JoiningRank self_;
  std::string name_;
  std::uint16_t port_ = rendezvous_port();
  std::optional<std::string_view> token_ = env_var("UVCOLL_TOKEN");
  RendezvousPoint point_;
};

}  // namespace

RankSetup join_by_master_address(const char* rank, const char* world, const Options& options) {
  const JoiningRank self(launcher_integer(rank), launcher_integer(world, 1), options);
  if (self.world == 1) return {};
  const auto name = env_var("MASTER_ADDR");
  if (!name)
    throw UsageError(fmt::format("init: {} is {}, so MASTER_ADDR and MASTER_PORT must be set too",
                                 world, self.world));
  return MasterAddress(self, std::string(*name)).join();
}

}  // namespace uvcoll::detail
