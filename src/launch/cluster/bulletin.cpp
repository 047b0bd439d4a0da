#include "launch/cluster/bulletin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <uvcoll/errors.hpp>

#include "launch/cluster/rendezvous.hpp"
#include "loop/engine/status_table.hpp"
#include "transport/tcp_socket.hpp"

namespace uvcoll::detail {

namespace {

constexpr const char* host_key = "uvcoll-host";
constexpr const char* invitation_key = "uvcoll-invitation";

void fence(Bulletin& bulletin, const Attendee& self) {
  if (bulletin.fence(self.deadline)) return;
  std::vector<int> missing;
  for (int rank = 0; rank != self.world && bulletin.readable_after_timeout(); ++rank) {
    if (!bulletin.read(rank, host_key)) missing.push_back(rank);
  }
  throw_refusal(
      {true,
       missing.empty()
           ? fmt::format("not all {} ranks came within {}, and the launcher does not say which",
                         self.world, describe(self.patience))
           : fmt::format("{} of {} did not come within {}", list_ranks(missing), self.world,
                         describe(self.patience))});
}

std::string must_read(Bulletin& bulletin, int rank, const std::string& key) {
  if (auto value = bulletin.read(rank, key)) return *value;
  throw Error(fmt::format("init: rank {} did not post {}; is it a uvcoll program?", rank, key));
}

Placement invite(Bulletin& bulletin, const Attendee& self) {
  bool spans_hosts = false;
  for (int rank = 1; rank != self.world && !spans_hosts; ++rank) {
    spans_hosts = must_read(bulletin, rank, host_key) != std::to_string(self.host);
  }
  const Venue venue{new_job_id(), Secret::random(), ""};
  Descriptor local = listen_as(venue.local_name, 0);
  Descriptor network = spans_hosts ? listen_on_network(0, self.interface) : Descriptor();

  std::string invitation = fmt::format("{},{},{},{}", self.host, venue.local_name,
                                       venue.secret.hex(), network ? own_port(network) : 0);
  IpAddresses addresses = network ? interface_addresses(self.interface) : IpAddresses();
  addresses.resize(std::min(addresses.size(), 2 * most_addresses));
  for (const IpAddress& address : addresses) invitation += fmt::format(",{}", address.text());
  bulletin.post(invitation_key, invitation);
  fence(bulletin, self);
  return organize(self, venue, std::move(local), std::move(network));
}

Placement accept_invitation(Bulletin& bulletin, const Attendee& self) {
  fence(bulletin, self);
  std::string invitation = must_read(bulletin, 0, invitation_key);
  std::ranges::replace(invitation, ',', ' ');
  std::istringstream fields(invitation);
  HostId host = 0;
  Venue venue{0, {}, "; if a host has several networks, choose one with UVCOLL_IFACE"};
  std::string hex;
  Directions directions;
  fields >> host >> venue.local_name >> hex >> directions.port;
  const std::optional<Secret> secret = Secret::from_hex(hex);
  Reader::require(fields && secret);
  venue.secret = *secret;
  directions.is_local = host == self.host;
  for (std::string text; !directions.is_local && fields >> text;) {
    if (const auto address = IpAddress::parse(text)) directions.addresses.push_back(*address);
  }
  return attend(self, venue, [&] { return directions; });
}

}  // namespace

Placement join_through(Bulletin& bulletin, const Options& options) {
  const Attendee self(bulletin.rank(), bulletin.world(), options);
  if (self.world == 1) return {};
  bulletin.post(host_key, std::to_string(self.host));
  fence(bulletin, self);
  return self.rank == 0 ? invite(bulletin, self) : accept_invitation(bulletin, self);
}

}  // namespace uvcoll::detail
