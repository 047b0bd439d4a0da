#include "join/probes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "transport/tcp/authenticating_listener.hpp"
#include "transport/tcp/dialer.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_probes = 16;
/// Room for a connection's first packet to be lost three times.
constexpr std::chrono::milliseconds longest_wait = 12s;

/// The ranks of two hosts pair off, the fewer going round again. So a partner dials back.
std::vector<int> partners_of(int rank, const std::vector<PeerAddress>& directory) {
  std::map<HostId, std::vector<int>> hosts;
  for (int other = 0; const PeerAddress& address : directory)
    hosts[address.host].push_back(other++);
  const std::vector<int> here =
      hosts.extract(directory[static_cast<std::size_t>(rank)].host).mapped();
  std::vector<int> partners;
  for (const auto& [host, there] : hosts) {
    for (std::size_t pair = 0; pair != std::max(here.size(), there.size()); ++pair) {
      if (here[pair % here.size()] == rank) partners.push_back(there[pair % there.size()]);
    }
  }
  // Each starts after itself, so that they do not all dial one rank at once.
  std::ranges::sort(partners);
  std::ranges::rotate(partners, std::ranges::upper_bound(partners, rank));
  return partners;
}

class Prober {
 public:
  Prober(JoiningRank& self, RankSetup& setup, int round)
      : self_(self),
        setup_(setup),
        round_(round),
        credentials_{{setup.job}, setup.secret, self.options.encrypt},
        listener_(setup.network_listener, credentials_, self.rank, self.world, setup.own_addresses),
        partners_(partners_of(self.rank, setup.directory)),
        callers_(partners_.begin(), partners_.end()) {}

  Findings run(const KeepsWaiting& all_are_there) {
    while (advance()) {
      Interests interests;
      listener_.watch(interests);
      for (const Dialer& dialer : dialers_) dialer.watch(interests);
      if (wait_for(interests, 20ms).empty() && !all_are_there()) break;
      self_.timer.keeps_waiting([this] { return explain(); });
    }
    findings_.inconclusive =
        findings_.blocked.empty() && std::ranges::all_of(dialers_, &Dialer::awaits_answer);
    for (const Dialer& dialer : dialers_) {
      if (findings_.inconclusive || !dialer.awaits_answer()) note_blocked(dialer);
    }
    return findings_;
  }

 private:
  /// False once there is nothing to wait for, or nothing has happened for too long.
  bool advance() {
    const std::size_t before = open_work();
    for (const AuthenticatedSocket& caller : listener_.admit())
      callers_.erase(caller.greeting.from);
    do {
      while (dialed_ != partners_.size() && dialers_.size() < most_probes)
        dial(partners_[dialed_++]);
    } while (dialers_.remove_if([this](Dialer& dialer) { return has_ended(dialer); }) != 0);
    if (open_work() != before) quiet_ = {};
    return open_work() != 0 && quiet_.read() < patience();
  }

  [[nodiscard]] std::size_t open_work() const {
    return partners_.size() - dialed_ + dialers_.size() + callers_.size();
  }

  /// The others wait for this rank meanwhile, within their own limit.
  [[nodiscard]] std::chrono::milliseconds patience() const {
    if (round_ > 1) return (round_ - 1) * longest_wait;  // For a rank that lags in every round.
    const std::chrono::milliseconds host_timeout = self_.options.host_timeout;
    const auto silence = host_timeout == 0ms ? longest_wait : longest_silence(host_timeout);
    return std::clamp<std::chrono::milliseconds>(std::min(silence, self_.timer.limit() / 2), 1s,
                                                 longest_wait);
  }

  PeerAddress& address_of(int rank) { return setup_.directory[static_cast<std::size_t>(rank)]; }

  void dial(int rank) {
    const PeerAddress& peer = address_of(rank);
    dialers_.emplace_back(
        Dialer::routes_to(peer.addresses, peer.port, setup_.own_addresses), credentials_,
        Greeting{protocol_version, self_.rank, rank, self_.world, Greeting::Purpose::probe}, 0ms);
  }

  bool has_ended(Dialer& dialer) {
    const Dialer::Result result = dialer.advance();
    if (result == Dialer::Result::pending) return false;
    if (result != Dialer::Result::connected) {
      note_blocked(dialer);
    } else if (const auto address = peer_address(*dialer.socket().descriptor)) {
      const HostId host = address_of(dialer.greeting().to).host;
      for (PeerAddress& peer : setup_.directory) {
        if (peer.host != host) continue;
        put_first(peer.addresses, {*address});
        peer.proven = address;
      }
    }
    return true;
  }

  void note_blocked(const Dialer& dialer) {
    if (findings_.blocked.empty()) findings_.report = dialer.report();
    findings_.blocked.push_back(dialer.greeting().to);
    callers_.erase(dialer.greeting().to);
  }

  std::string explain() {
    const int rank = dialers_.empty() ? *callers_.begin() : dialers_.front().greeting().to;
    const std::string& host = address_of(rank).host_name;
    if (dialers_.empty()) {
      return fmt::format("rank {} on host {} to connect to its port {}", rank, host,
                         address_of(self_.rank).port);
    }
    return fmt::format("a connection to rank {} on host {} ({}). {}", rank, host,
                       dialers_.front().report(),
                       advice_on_reaching(address_of(rank), self_.options.port_range));
  }

  JoiningRank& self_;
  RankSetup& setup_;
  int round_;
  Credentials credentials_;
  AuthenticatingListener listener_;
  std::vector<int> partners_;
  std::size_t dialed_ = 0;
  std::list<Dialer> dialers_;
  std::set<int> callers_;  // The partners that have yet to get through.
  Stopwatch quiet_;
  Findings findings_;
};

PeerError first_trouble(const UnreachableError::Details& details, int own_rank, PortRange ports) {
  const auto is_blocked = [](const Findings& findings) { return !findings.blocked.empty(); };
  auto caller = details.findings.begin() + own_rank;
  if (!is_blocked(*caller)) caller = std::ranges::find_if(details.findings, is_blocked);
  const auto from = static_cast<std::size_t>(caller - details.findings.begin());
  const int to = caller->blocked.front();
  const PeerAddress& target = details.directory[static_cast<std::size_t>(to)];
  return {to, fmt::format("rank {} on host {} cannot reach rank {} on host {} ({}). {}", from,
                          details.directory[from].host_name, to, target.host_name, caller->report,
                          advice_on_reaching(target, ports))};
}

}  // namespace

Findings probe_other_hosts(JoiningRank& self, RankSetup& setup, int round,
                           const KeepsWaiting& all_are_there) {
  return Prober(self, setup, round).run(all_are_there);
}

bool may_all_be_slow(const std::vector<Findings>& all) {
  std::set<int> slow;
  for (const Findings& findings : all) {
    if (findings.inconclusive) slow.insert(findings.blocked.begin(), findings.blocked.end());
  }
  // Once a stopped rank's queue of connections is full, further callers get no answer at all.
  return std::ranges::all_of(all, [&](const Findings& findings) {
    return std::ranges::all_of(findings.blocked, [&](int rank) { return slow.contains(rank); });
  });
}

void forget_consequences(std::vector<Findings>& all) {
  if (std::ranges::all_of(all, &Findings::inconclusive)) return;
  for (Findings& findings : all) {
    if (findings.inconclusive) findings = {};
  }
}

UnreachableError::UnreachableError(Details details, int own_rank, PortRange ports)
    : PeerError(first_trouble(details, own_rank, ports)),
      details_(std::make_shared<const Details>(std::move(details))) {}

std::string advice_on_reaching(const PeerAddress& rank, PortRange ports) {
  if (std::ranges::all_of(rank.addresses, &IpAddress::is_loopback)) {
    return "It offers only loopback; name an interface that leads to the other hosts in "
           "UVCOLL_IFACE";
  }
  return fmt::format(
      "If a firewall is in the way, {}. If the address is on the wrong network, name the right "
      "interface in UVCOLL_IFACE",
      ports.first == 0 ? "open a range of TCP ports on every host, one for each of its ranks (four "
                         "with survive), and name it as in UVCOLL_PORT_RANGE=50000-50063"
                       : fmt::format("open TCP ports {}-{} (UVCOLL_PORT_RANGE) on every host",
                                     ports.first, ports.last));
}

}  // namespace uvcoll::detail
