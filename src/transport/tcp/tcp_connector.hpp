#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <uvcoll/options.hpp>
#include <vector>

#include "transport/rank_setup.hpp"
#include "transport/tcp/authenticating_listener.hpp"
#include "transport/tcp/dialer.hpp"

namespace uvcoll::detail {

/// Makes and takes a rank's TCP connections, each authenticated by the job's secret.
class TcpConnector {
 public:
  /// Where on its host a rank listens; a port of 0 means where the directory says.
  struct Endpoint {
    IpAddress address;
    std::uint16_t port = 0;
  };

  struct Hooks {
    std::function<void(int peer, const AuthenticatedSocket&)> on_connected;
    std::function<void(const Greeting&, Dialer::Result)> on_failed;
  };

  /// Takes the directory and the network listener out of `setup`.
  TcpConnector(RankSetup& setup, const Options& options, Hooks hooks);

  [[nodiscard]] bool spans_hosts() const noexcept { return !directory_.empty(); }
  [[nodiscard]] bool is_remote(int rank) const;
  /// Only if the job `spans_hosts`.
  [[nodiscard]] const PeerAddress& address_of(int rank) const {
    return directory_[static_cast<std::size_t>(rank)];
  }
  /// "host node2 (10.0.0.3), with rank 4, rank 5".
  [[nodiscard]] std::string describe_host_of(int rank) const;

  /// Where `peer` should dial this rank. For a peer on this host that is on loopback.
  Endpoint endpoint_for(int peer);
  void dial(int peer, Greeting::Purpose purpose, std::uint64_t group, Endpoint endpoint = {{}, 0});

  void watch(Interests& interests);
  void service();
  /// Whether `service` has deadlines to keep, and so should be called now and then.
  [[nodiscard]] bool busy() const;
  [[nodiscard]] bool wants_watching() const noexcept { return wants_watching_; }
  void shut_down();

 private:
  void listen_on_loopback();
  bool advance(Dialer& dialer);
  void connected(int peer, const AuthenticatedSocket& connection);

  int rank_;
  int world_;
  Credentials credentials_;
  std::vector<PeerAddress> directory_;
  IpAddresses own_addresses_;
  PortRange port_range_;
  std::chrono::milliseconds host_timeout_;
  Hooks hooks_;
  std::list<AuthenticatingListener> listeners_;
  std::optional<Endpoint> loopback_;
  std::list<Dialer> dialers_;
  bool wants_watching_ = false;
};

}  // namespace uvcoll::detail
