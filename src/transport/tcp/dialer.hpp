#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "transport/tcp/handshake.hpp"
#include "transport/tcp/ip_address.hpp"

namespace uvcoll::detail {

/// Reaches a rank by whichever of its addresses works, trying them a moment apart. It waits for as
/// long as the rank's host is there, since the rank itself may be busy.
class Dialer {
 public:
  /// Starts a connection. If it cannot, the descriptor is empty and `errno` says why.
  using Route = std::function<Descriptor()>;

  enum class Result : std::uint8_t {
    pending,
    connected,
    denied,       // Whoever answered has another secret.
    refused,      // The host is there, but the rank is not.
    unreachable,  // Nor is the host.
  };

  static std::vector<Route> routes_to(const IpAddresses& addresses, std::uint16_t port);

  Dialer(const std::vector<Route>& routes, const Secret& secret, const Greeting& greeting,
         std::chrono::milliseconds host_timeout);

  /// Never waits. Call it when `watch` says so, and every few milliseconds besides.
  Result advance();
  void watch(Interests& interests) const;

  [[nodiscard]] const Greeting& greeting() const noexcept { return greeting_; }
  /// Once connected.
  [[nodiscard]] const SharedDescriptor& socket() const noexcept { return socket_; }

 private:
  struct Attempt {
    Route route;
    std::optional<Handshake> handshake{};
    std::optional<Result> outcome{};  // Set while this route is given up.
    Clock::time_point not_before{};
  };

  void start_next();
  void advance(Attempt& attempt);
  void on_broken(Attempt& attempt, int error_number) const;
  void give_up(Attempt& attempt, Result outcome) const;
  [[nodiscard]] Result likeliest_failure() const;

  std::vector<Attempt> attempts_;
  Secret secret_;
  Greeting greeting_;
  std::chrono::milliseconds host_timeout_;
  std::size_t next_ = 0;
  Clock::time_point next_start_;
  Clock::time_point last_contact_ = Clock::now();
  Clock::time_point last_advance_ = last_contact_;
  SharedDescriptor socket_;
};

}  // namespace uvcoll::detail
