#include "join/join.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <set>
#include <uvcoll/errors.hpp>

#include "join/memory_handover.hpp"
#include "join/texts.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

RankSetup open_listeners(const JoiningRank& self, const std::vector<Introduction>& ranks) {
  Secret nonces;
  for (const Introduction& rank : ranks) {
    nonces = Secret::hash_of({bytes_of(nonces), bytes_of(rank.host), bytes_of(rank.nonce)});
  }
  // The id shows in the names of sockets, so it must not give the secret away.
  const JobId job = Secret::hash_of({text_bytes("id"), bytes_of(nonces)}).first_bits();

  self.check_interface();
  RankSetup setup{job, self.rank, self.world, listen_as(job, self.rank)};
  setup.secret = self.key.sign(bytes_of(nonces));
  if (std::ranges::any_of(ranks,
                          [&](const Introduction& rank) { return rank.host != self.host; })) {
    setup.network_listener = listen_on_network(0, self.interface.name);
  }
  return setup;
}

PeerAddress address_to_give(const JoiningRank& self, const Descriptor& network_listener) {
  if (!network_listener) return {};
  // Never what the host's name resolves to, which may be 127.0.1.1.
  IpAddresses addresses = interface_addresses(self.interface.name);
  put_first(addresses, self.proven);
  return {self.host, self.host_name, own_port(network_listener), std::move(addresses)};
}

std::vector<int> ranks_on(HostId host, const std::vector<Introduction>& ranks) {
  std::vector<int> found;
  for (const Introduction& rank : ranks) {
    if (rank.host == host) found.push_back(rank.rank);
  }
  return found;
}

/// Only the rank that made a host's memory has said so.
void note_shared_memory(std::vector<PeerAddress>& directory) {
  std::set<HostId> sharing;
  for (PeerAddress& rank : directory) {
    if (rank.shares_memory) sharing.insert(rank.host);
    rank.shares_memory = sharing.contains(rank.host);
  }
}

}  // namespace

RankSetup join(const JoiningRank& self, const Exchange& exchange) {
  const Introduction own{self.rank, self.world, self.host, Secret::random()};
  const Texts first_round = exchange(write_introduction(own));

  std::vector<Introduction> ranks;
  RankSetup setup{.job = 0};
  std::optional<MemoryHandover> handover;
  std::exception_ptr failure;
  std::string mine;
  try {
    ranks = read_introductions(first_round, own);
    setup = open_listeners(self, ranks);
    PeerAddress address = address_to_give(self, setup.network_listener);
    address.shares_memory =
        handover.emplace(self, setup.job, ranks_on(self.host, ranks)).has_memory();
    mine = write_address(self.rank, setup.job, address);
  } catch (const Error& error) {
    failure = std::current_exception();
    mine = write_failure(self.rank, error.what());
  }
  const Texts second_round = exchange(mine);
  if (failure) std::rethrow_exception(failure);

  std::vector<PeerAddress> directory = read_addresses(second_round, setup.job, ranks, self.rank);
  note_shared_memory(directory);
  if (handover && directory[static_cast<std::size_t>(self.rank)].shares_memory) {
    setup.host_memory = handover->finish();
  }
  if (setup.network_listener) setup.directory = std::move(directory);
  return setup;
}

}  // namespace uvcoll::detail
