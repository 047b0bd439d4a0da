#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "transport/tcp/handshake.hpp"
#include "transport/tcp/ip_address.hpp"

namespace uvcoll::detail {

/// Reaches a rank by whichever of its addresses works, trying them a moment apart. It waits for as
/// long as the rank's host is there, since the rank itself may be busy.
class Dialer {
 public:
  struct Route {
    std::string name;
    /// Starts a connection. If it cannot, the descriptor is empty and `errno` says why.
    std::function<Descriptor()> open;
    bool is_proven = false;  // It is known to lead to the rank's host, so its refusal is final.
  };

  enum class Result : std::uint8_t {
    pending,
    connected,
    disagrees,    // On encryption.
    denied,       // The job's rank has answered, but has another secret.
    refused,      // The host is there, but the rank is not.
    unreachable,  // Nor is the host.
  };

  /// Connections start from the most fitting of `sources`, if there are any.
  static std::vector<Route> routes_to(const IpAddresses& addresses, std::uint16_t port,
                                      const IpAddresses& sources = {},
                                      const std::optional<IpAddress>& proven = {});
  /// To the socket of this host that `listen_as(id, number)` has made.
  static Route route_to_unix_socket(std::string name, JobId id, int number, Users users);

  Dialer(const std::vector<Route>& routes, const Credentials& credentials, const Greeting& greeting,
         std::chrono::milliseconds host_timeout);

  /// For a host that has been waited for already: unless it answers, it gets only a brief try.
  void hurry() noexcept { is_hurried_ = true; }

  /// Never waits. Call it when `watch` says so, and every few milliseconds besides.
  Result advance();
  void watch(Interests& interests) const;

  [[nodiscard]] const Greeting& greeting() const noexcept { return greeting_; }
  /// Once connected.
  [[nodiscard]] const Socket& socket() const noexcept { return socket_; }
  /// Whether something has accepted a connection, and has yet to answer on it.
  [[nodiscard]] bool awaits_answer() const;
  /// "10.0.0.2 port 50000: no answer; fd00::2 port 50000: Connection refused".
  [[nodiscard]] std::string report() const;

 private:
  struct Attempt {
    [[nodiscard]] bool is_connected() const { return handshake && handshake->is_connected(); }

    Route route;
    std::optional<Handshake> handshake{};
    std::optional<Result> outcome{};  // Set while this route is given up.
    Clock::time_point not_before{};
    std::string reply = "no answer";
    bool has_been_turned_away = false;
    bool has_been_reset = false;
  };

  void start_next();
  void advance(Attempt& attempt);
  void on_broken(Attempt& attempt, int error_number) const;
  void on_turned_away(Attempt& attempt, Result outcome, std::string reply) const;
  void give_up(Attempt& attempt, Result outcome) const;
  [[nodiscard]] Result likeliest_failure() const;

  std::vector<Attempt> attempts_;
  Credentials credentials_;
  Greeting greeting_;
  std::chrono::milliseconds host_timeout_;
  bool is_hurried_ = false;
  std::size_t next_ = 0;
  Clock::time_point next_start_;
  Clock::time_point last_contact_ = Clock::now();
  Clock::time_point last_advance_ = last_contact_;
  Socket socket_;
};

}  // namespace uvcoll::detail
