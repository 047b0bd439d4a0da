#include "join/join.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <uvcoll/errors.hpp>

#include "join/memory_handover.hpp"
#include "join/probes.hpp"
#include "join/regroup/by_vote.hpp"
#include "join/texts.hpp"
#include "transport/tcp/interfaces.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

constexpr int most_rounds_of_probes = 3;

/// A socket of this name shows who is within a rank's reach.
JobId marker_of(const Introduction& rank) {
  return Secret::hash_of({text_bytes("marker"), text_bytes(rank.nonce)}).first_bits();
}

/// Containers may share a network and differ in their names, and so may be one host.
std::vector<int> ranks_on_host_of(const Introduction& own, const std::vector<Introduction>& ranks) {
  std::map<HostId, bool> is_here{{own.host, true}};
  std::vector<int> found;
  for (const Introduction& rank : ranks) {
    if (rank.kernel != own.kernel) continue;
    if (!is_here.contains(rank.host)) {
      const Connection probe = connect_to(marker_of(rank), 0);
      is_here[rank.host] = probe.socket || probe.try_again;
    }
    if (is_here[rank.host]) found.push_back(rank.rank);
  }
  return found;
}

RankSetup new_setup(const JoiningRank& self, const std::vector<Introduction>& ranks) {
  Secret nonces;
  for (const Introduction& rank : ranks) {
    nonces = Secret::hash_of({bytes_of(nonces), bytes_of(rank.host), text_bytes(rank.nonce)});
  }
  // The id shows in the names of sockets, so it must not give the secret away.
  const JobId job = Secret::hash_of({text_bytes("id"), bytes_of(nonces)}).first_bits();
  RankSetup setup{job, self.rank, self.world, listen_as(job, self.rank)};
  setup.secret = Secret::hash_of({text_bytes("secret"), bytes_of(self.key), bytes_of(nonces)});
  return setup;
}

/// Only the rank that made a host's memory has said so.
void note_shared_memory(std::vector<PeerAddress>& directory) {
  std::set<HostId> sharing;
  for (PeerAddress& rank : directory) {
    if (rank.shares_memory) sharing.insert(rank.host);
    rank.shares_memory = sharing.contains(rank.host);
  }
}

class Join {
 public:
  Join(JoiningRank& self, const Exchange& exchange, const KeepsWaiting& all_are_there)
      : self_(self), exchange_(exchange), all_are_there_(all_are_there) {}

  RankSetup run() {
    const Introduction own{self_.rank,   self_.world, self_.options.encrypt, self_.options.survive,
                           self_.kernel, self_.host,  Secret::random().hex()};
    Descriptor marker = listen_as(marker_of(own), 0);
    const Texts introductions = exchange_(write_introduction(own));
    const Texts addresses =
        tell([&] { return listen(own, read_introductions(introductions, own)); });
    marker = {};

    setup_.network_listener ? probe(addresses) : read_directory(addresses);
    if (handover_ && setup_.directory[static_cast<std::size_t>(self_.rank)].shares_memory) {
      setup_.host_memory = handover_->finish();
    }
    if (!setup_.network_listener) setup_.directory = {};
    if (self_.options.survive) {
      setup_.regroup = regroup_by_vote(self_, Voters::of_first_job(setup_, std::move(votes_)));
    }
    return std::move(setup_);
  }

 private:
  /// One round, with the text that `make` returns, or else the reason why it threw.
  Texts tell(const std::function<std::string()>& make) {
    std::string mine;
    try {
      mine = make();
    } catch (const GaveUp&) {
      throw;  // All have heard that, so there is no next round.
    } catch (const Error& error) {
      exchange_(write_failure(self_.rank, error.what()));
      throw;
    }
    return exchange_(mine);
  }

  std::string listen(const Introduction& own, const std::vector<Introduction>& ranks) {
    self_.check_interface();
    setup_ = new_setup(self_, ranks);
    const std::vector<int> here = ranks_on_host_of(own, ranks);
    PeerAddress address;
    if (self_.options.survive) votes_.listen_on_host(setup_.secret, setup_.origin());
    if (here.size() != ranks.size()) {
      const auto place = static_cast<std::size_t>(std::ranges::find(here, own.rank) - here.begin());
      if (self_.options.survive) votes_.listen_on_network(self_.options.port_range, here.size());
      setup_.network_listener =
          share(listen_for_ranks(ListenOn::network, self_.options.port_range, place, here.size()));
      const std::string& wanted = self_.interface.wanted;
      if (!wanted.empty()) setup_.own_addresses = choose_addresses(wanted);
      // Never what the host's name resolves to, which may be 127.0.1.1.
      address = {ranks[static_cast<std::size_t>(here.front())].host, self_.host_name,
                 own_port(*setup_.network_listener), choose_addresses(wanted, self_.proven)};
    }
    address.vote_port = votes_.port();
    address.shares_memory = handover_.emplace(self_, setup_.job, here).has_memory();
    return write_address(self_.rank, setup_.job, address);
  }

  void read_directory(const Texts& addresses) {
    setup_.directory = read_addresses(addresses, setup_.job, self_.world, self_.rank);
    note_shared_memory(setup_.directory);
  }

  void probe(const Texts& addresses) {
    for (int round = 1;; ++round) {
      const Texts texts = tell([&] {
        if (round == 1) read_directory(addresses);
        const Findings findings = probe_other_hosts(self_, setup_, round, all_are_there_);
        self_.timer.restart();
        return write_findings(self_.rank, setup_.job, findings);
      });
      std::vector<Findings> all = read_findings(texts, setup_.job, self_.world, self_.rank);
      if (std::ranges::all_of(all, [](const Findings& f) { return f.blocked.empty(); })) return;
      if (round == most_rounds_of_probes || !may_all_be_slow(all)) {
        forget_consequences(all);
        throw UnreachableError({std::move(setup_.directory), std::move(all)}, self_.rank,
                               self_.options.port_range);
      }
    }
  }

  JoiningRank& self_;
  const Exchange& exchange_;
  const KeepsWaiting& all_are_there_;
  RankSetup setup_{.job = 0};
  std::optional<MemoryHandover> handover_;
  VoteListeners votes_;
};

}  // namespace

RankSetup join(JoiningRank& self, const Exchange& exchange, const KeepsWaiting& all_are_there) {
  return Join(self, exchange, all_are_there).run();
}

}  // namespace uvcoll::detail
