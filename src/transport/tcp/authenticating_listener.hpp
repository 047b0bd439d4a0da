#pragma once

#include <cstddef>
#include <list>
#include <vector>

#include "base/clock.hpp"
#include "transport/tcp/handshake.hpp"

namespace uvcoll::detail {

/// A connection whose other end has proved the secret.
struct AuthenticatedSocket {
  Greeting greeting;
  SharedDescriptor socket;
};

/// A listener that lets in only clients who prove the secret in time. The others are dropped
/// without a word, and can hold no more than a bounded number of descriptors meanwhile.
class AuthenticatingListener {
 public:
  AuthenticatingListener(Descriptor listener, const Secret& secret, int rank, int world);

  /// Never waits.
  std::vector<AuthenticatedSocket> admit();

  void watch(Interests& interests) const;
  /// Whether `admit` has deadlines to keep, and so should be called now and then.
  [[nodiscard]] bool busy() const noexcept { return !clients_.empty(); }
  [[nodiscard]] const Descriptor& socket() const noexcept { return *listener_; }

 private:
  struct Client {
    Handshake handshake;
    Clock::time_point deadline;
  };

  [[nodiscard]] Descriptor accept_client() const;

  SharedDescriptor listener_;
  Secret secret_;
  int rank_;
  std::size_t most_clients_;
  std::list<Client> clients_;
};

}  // namespace uvcoll::detail
