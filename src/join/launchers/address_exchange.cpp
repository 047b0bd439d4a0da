#include "join/launchers/address_exchange.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <uvcoll/errors.hpp>

#include "base/text.hpp"
#include "join/rendezvous/rendezvous.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

constexpr const char* host_key = "uvcoll-host";
constexpr const char* server_key = "uvcoll-invitation";

void fence(AddressExchange& exchange, const JoiningRank& self) {
  if (exchange.fence(self.deadline)) return;
  std::vector<int> missing;
  for (int rank = 0; rank != self.world && exchange.readable_after_timeout(); ++rank) {
    if (!exchange.read(rank, host_key)) missing.push_back(rank);
  }
  throw_refusal(
      {true,
       missing.empty()
           ? fmt::format("not all {} ranks came within {}, and the launcher does not say which",
                         self.world, describe(self.timeout))
           : fmt::format("{} of {} did not come within {}", list_ranks(missing), self.world,
                         describe(self.timeout))});
}

std::string must_read(AddressExchange& exchange, int rank, const std::string& key) {
  if (auto value = exchange.read(rank, key)) return *value;
  throw Error(fmt::format("init: rank {} did not post {}; is it a uvcoll program?", rank, key));
}

RankSetup serve(AddressExchange& exchange, const JoiningRank& self) {
  bool spans_hosts = false;
  for (int rank = 1; rank != self.world && !spans_hosts; ++rank) {
    spans_hosts = must_read(exchange, rank, host_key) != std::to_string(self.host);
  }
  const RendezvousPoint point{new_job_id(), Secret::random(), ""};
  Descriptor local = listen_as(point.local_name, 0);
  Descriptor network = spans_hosts ? listen_on_network(0, self.interface) : Descriptor();

  std::string server_info = fmt::format("{},{},{},{}", self.host, point.local_name,
                                        point.secret.hex(), network ? own_port(network) : 0);
  IpAddresses addresses = network ? interface_addresses(self.interface) : IpAddresses();
  addresses.resize(std::min(addresses.size(), 2 * most_addresses));
  for (const IpAddress& address : addresses) server_info += fmt::format(",{}", address.text());
  exchange.post(server_key, server_info);
  fence(exchange, self);
  return serve_rendezvous(self, point, std::move(local), std::move(network));
}

RankSetup join_server(AddressExchange& exchange, const JoiningRank& self) {
  fence(exchange, self);
  std::string server_info = must_read(exchange, 0, server_key);
  std::ranges::replace(server_info, ',', ' ');
  std::istringstream fields(server_info);
  HostId host = 0;
  RendezvousPoint point{0, {}, "; if a host has several networks, choose one with UVCOLL_IFACE"};
  std::string hex;
  ServerAddress server_address;
  fields >> host >> point.local_name >> hex >> server_address.port;
  const std::optional<Secret> secret = Secret::from_hex(hex);
  Reader::require(fields && secret);
  point.secret = *secret;
  server_address.is_local = host == self.host;
  for (std::string text; !server_address.is_local && fields >> text;) {
    if (const auto address = IpAddress::parse(text)) server_address.addresses.push_back(*address);
  }
  return join_rendezvous(self, point, [&] { return server_address; });
}

}  // namespace

RankSetup join_through(AddressExchange& exchange, int rank, int world, const Options& options) {
  const JoiningRank self(rank, world, options);
  if (self.world == 1) return {};
  exchange.post(host_key, std::to_string(self.host));
  fence(exchange, self);
  return self.rank == 0 ? serve(exchange, self) : join_server(exchange, self);
}

}  // namespace uvcoll::detail
