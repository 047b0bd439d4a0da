#pragma once

#include <cstddef>
#include <cstdint>

#include "base/descriptor.hpp"
#include "transport/tcp/tls.hpp"

namespace uvcoll::detail {

/// Changes whenever ranks or launchers of two releases could no longer understand each other.
inline constexpr int protocol_version = 6;

/// Who is connecting to whom, and what for. Like the whole handshake, its layout must stay the same
/// in later versions, so that a differing version can be named.
struct Greeting {
  // NOLINTNEXTLINE(performance-enum-size): it leaves no padding to send.
  enum class Purpose : std::uint64_t { rendezvous, control, collectives, messages, probe, vote };

  std::int32_t version = protocol_version;
  std::int32_t from = 0;
  std::int32_t to = 0;
  std::int32_t world = 0;
  Purpose purpose = Purpose::rendezvous;
  std::uint64_t group = 0;
};

/// How a connection begins:
///
///   both:    TLS's handshake, which proves that they hold the job's secret
///   client:  its greeting
///   server:  a verdict
///
/// Nothing beyond those is read, so an unencrypted job's connection can go on without TLS. A Unix
/// socket between two processes of one user needs none at all.
class Handshake {
 public:
  using Step = HandshakeStep;

  /// `socket` may still be connecting.
  static Handshake as_client(Descriptor socket, const Credentials& credentials,
                             const Greeting& greeting);
  /// Turns away a client that wants any other rank than `rank`.
  static Handshake as_server(Descriptor socket, const Credentials& credentials, int rank);

  /// Never waits.
  Step advance();
  void watch(Interests& interests) const;

  [[nodiscard]] bool is_connected() const noexcept { return stage_ != Stage::connects; }
  /// Whether the server may take this connection at any moment.
  [[nodiscard]] bool has_greeted() const noexcept { return stage_ == Stage::awaits_verdict; }
  [[nodiscard]] const Greeting& greeting() const noexcept { return request_.greeting; }
  /// Once done.
  [[nodiscard]] const Socket& socket() const noexcept { return socket_; }

 private:
  enum class Stage : std::uint8_t { connects, shakes_hands, awaits_greeting, awaits_verdict };

  /// The job and the key are for where there is no TLS to compare them.
  struct Request {
    Greeting greeting;
    JobIdentity identity;
    std::uint64_t key_id;
    std::uint64_t encrypt;
  };

  Handshake(Descriptor socket, const Credentials& credentials, Tls::Role role);

  Step connect();
  Step shake_hands();
  Step judge_greeting();
  Step hear_verdict();
  Step send(Bytes message);
  Step receive(MutableBytes message);
  Step finish();

  Socket socket_;
  Credentials credentials_;
  Tls::Role role_;
  Stage stage_ = Stage::connects;
  int rank_ = 0;
  Request request_{};
  std::size_t received_ = 0;
};

}  // namespace uvcoll::detail
