#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "transport/control/local_socket.hpp"
#include "transport/tcp/secret.hpp"

struct bio_st;
struct ssl_ctx_st;
struct ssl_st;

namespace uvcoll::detail {

/// Tells jobs apart that may share a secret. It is sent in the clear, so that another job is not
/// taken for a wrong secret either.
struct JobIdentity {
  [[nodiscard]] bool matches(const JobIdentity& other) const {
    return job == other.job &&
           (allocation == other.allocation || allocation == 0 || other.allocation == 0);
  }

  JobId job = 0;
  std::uint64_t allocation = 0;  // A scheduler's, of which a rank started by ssh knows nothing.
};

struct FreeInOpenSsl {
  void operator()(bio_st* bio) const noexcept;
  void operator()(ssl_ctx_st* context) const noexcept;
  void operator()(ssl_st* ssl) const noexcept;
};

using TlsContext = std::unique_ptr<ssl_ctx_st, FreeInOpenSsl>;

/// What the two ends of a connection must share.
struct Credentials {
  JobIdentity identity{};
  Secret secret{};
  bool encrypt = false;  // Otherwise TLS ends with the handshake.
  /// The first connection makes it, for all copies: that takes as long as a handshake.
  std::shared_ptr<TlsContext> context = std::make_shared<TlsContext>();
};

enum class HandshakeStep : std::uint8_t {
  pending,
  done,
  denied,     // The other end has another secret, or bytes were changed on the way.
  stranger,   // It is another program, job or rank.
  disagrees,  // On `encrypt`.
  broken,     // `errno` says why, or is 0 if the other end closed.
};

/// TLS 1.3 on a socket, with the job's secret for a pre-shared key. No call waits.
class Tls {
 public:
  enum class Role : bool { client, server };

  Tls(SharedDescriptor socket, const Credentials& credentials, Role role);
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls() = default;

  HandshakeStep shake_hands();
  /// Names the two ends for errors.
  void set_ranks(int own, int peer) noexcept {
    own_rank_ = own;
    peer_rank_ = peer;
  }
  /// Until this, it reads no further than it must, so that the socket can go on without it.
  void read_ahead() noexcept { reads_ahead_ = true; }

  /// As `sendmsg` and `recv`. What `send` has not taken must be the start of its next call.
  /// `receive` throws a `ConnectionError`, once, on bytes that the peer did not send.
  ssize_t send(Bytes head, Bytes body = {}) noexcept;
  ssize_t receive(MutableBytes into);

  // Bytes that are dropped show only once others follow them. These find the loss of the last.

  /// How many bytes `send` has taken. All of them are in the socket unless it `has_unsent`.
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return sent_; }
  [[nodiscard]] bool has_unsent() const noexcept;
  /// The peer says that so many have left its host.
  void expect(std::uint64_t bytes_sent) noexcept { expected_ = bytes_sent; }
  /// For a peer that pauses within a record only if its socket is full, which is rare.
  void expect_whole_records() noexcept { expects_whole_records_ = true; }
  /// Throws a `ConnectionError` once the same bytes have been missing for as long as a host may be
  /// silent. A proxy may hold them for a while.
  void check_for_loss(std::chrono::milliseconds host_timeout);

 private:
  struct Callbacks;

  bool begin_call() noexcept;
  bool flush() noexcept;
  ssize_t fill() noexcept;
  std::size_t encrypt(Bytes& head, Bytes& body) noexcept;
  [[nodiscard]] bool lacks_end_of_record() const;
  [[noreturn]] void fail(std::string_view evidence);

  SharedDescriptor socket_;
  Credentials credentials_;
  std::string identity_;
  std::unique_ptr<ssl_st, FreeInOpenSsl> ssl_;
  std::unique_ptr<bio_st, FreeInOpenSsl> wire_;  // OpenSSL's buffers towards the socket.
  int own_rank_ = 0;
  int peer_rank_ = 0;
  bool reads_ahead_ = false;
  bool failed_ = false;  // After a loss it can still send, and so tell the peer.
  bool cannot_send_ = false;
  std::atomic<bool> busy_ = false;  // An `exit` may say goodbye on top of any call.

  std::uint64_t sent_ = 0;
  std::uint64_t records_sent_ = 0;
  bool holds_last_byte_ = false;

  std::uint64_t received_ = 0;
  std::uint64_t expected_ = 0;
  bool expects_whole_records_ = false;
  bool starved_ = false;  // The reader wanted more than had come.
  Deadline loss_is_certain_at_;
};

/// A connected socket. If it has `tls`, all its bytes go through that.
struct Socket {
  /// As those of `Tls`.
  [[nodiscard]] ssize_t send(Bytes head, Bytes body = {}) const noexcept;
  [[nodiscard]] ssize_t receive(MutableBytes into) const;

  SharedDescriptor descriptor;
  std::shared_ptr<Tls> tls{};
};

}  // namespace uvcoll::detail
