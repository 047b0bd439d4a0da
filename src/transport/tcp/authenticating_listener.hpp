#pragma once

#include <cstddef>
#include <list>
#include <set>
#include <vector>

#include "base/clock.hpp"
#include "transport/tcp/handshake.hpp"
#include "transport/tcp/ip_address.hpp"

namespace uvcoll::detail {

/// A connection whose other end has proved the secret.
struct AuthenticatedSocket {
  Greeting greeting;
  Socket socket;
};

/// A listener that lets in only clients who prove the secret in time. The others are dropped
/// without a word, and can hold no more than a bounded number of descriptors meanwhile.
class AuthenticatingListener {
 public:
  /// Unless `only_at` is empty, clients must have dialed one of those addresses, or loopback.
  AuthenticatingListener(SharedDescriptor listener, const Credentials& credentials, int rank,
                         int world, IpAddresses only_at = {});

  /// Never waits.
  std::vector<AuthenticatedSocket> admit();

  void watch(Interests& interests) const;
  /// Whether `admit` has deadlines to keep, and so should be called now and then.
  [[nodiscard]] bool busy() const noexcept { return !clients_.empty(); }
  /// Why clients have been turned away.
  [[nodiscard]] const std::set<Handshake::Step>& refusals() const noexcept { return refusals_; }

 private:
  struct Client {
    Handshake handshake;
    Clock::time_point deadline;
  };

  [[nodiscard]] Descriptor accept_client() const;
  [[nodiscard]] bool dialed_right_address(const Descriptor& client) const;

  SharedDescriptor listener_;
  Credentials credentials_;
  int rank_;
  IpAddresses only_at_;
  std::size_t most_clients_;
  std::list<Client> clients_;
  std::set<Handshake::Step> refusals_;
};

}  // namespace uvcoll::detail
