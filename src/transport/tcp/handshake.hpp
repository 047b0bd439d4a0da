#pragma once

#include <cstddef>
#include <cstdint>

#include "base/descriptor.hpp"
#include "transport/tcp/secret.hpp"

namespace uvcoll::detail {

/// Changes whenever ranks or launchers of two releases could no longer understand each other.
inline constexpr int protocol_version = 4;

/// Who is connecting to whom, and what for. Like the whole handshake, its layout is the same in
/// every version, so that a differing version can be named.
struct Greeting {
  // NOLINTNEXTLINE(performance-enum-size): it leaves no padding to sign.
  enum class Purpose : std::uint64_t { rendezvous, control, collectives, messages };

  std::int32_t version = protocol_version;
  std::int32_t from = 0;
  std::int32_t to = 0;
  std::int32_t world = 0;
  Purpose purpose = Purpose::rendezvous;
  std::uint64_t group = 0;
};

/// Both ends of a new connection prove that they hold the job's secret, without sending it.
///
///   server: challenge A
///   client: challenge C, greeting, sign("caller", A, C, greeting)
///   server: sign("answerer", A, C, greeting), or zeros to deny
///
/// Every message has a fixed size, and nothing beyond them is read.
class Handshake {
 public:
  enum class Step : std::uint8_t { pending, done, denied, broken };

  static Handshake as_client(Descriptor socket, const Secret& secret, const Greeting& greeting);
  /// Denies a client that wants any other rank than `rank`.
  static Handshake as_server(Descriptor socket, const Secret& secret, int rank);

  /// Never waits.
  Step advance();

  /// Whether the other end has sent its first message.
  [[nodiscard]] bool under_way() const noexcept { return stage_ == Stage::awaits_verdict; }
  /// Why it broke: an `errno`, or 0 if the other end closed.
  [[nodiscard]] int error() const noexcept { return error_; }
  [[nodiscard]] const Greeting& greeting() const noexcept { return response_.greeting; }
  [[nodiscard]] const SharedDescriptor& socket() const noexcept { return socket_; }

 private:
  enum class Stage : std::uint8_t { challenges, awaits_response, awaits_challenge, awaits_verdict };

  struct Challenge {
    std::uint64_t magic;
    Secret nonce;
  };

  struct Response {
    Secret nonce;
    Greeting greeting;
    Secret proof;
  };

  Handshake(Descriptor socket, const Secret& secret, Stage stage);

  Step send(Bytes message);
  Step receive(MutableBytes message);
  Step respond();
  Step verify_response();
  [[nodiscard]] Secret proof_of(std::string_view role) const;

  SharedDescriptor socket_;
  Secret secret_;
  Stage stage_;
  int rank_ = 0;
  Challenge challenge_{};
  Response response_{};
  Secret outcome_;
  std::size_t received_ = 0;
  int error_ = 0;
};

}  // namespace uvcoll::detail
