#include "transport/tcp/tls.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/fields.hpp"
#include "transport/network.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

constexpr const char* cipher_name = "TLS_AES_128_GCM_SHA256";
constexpr std::array<unsigned char, 2> cipher_code{0x13, 0x01};

constexpr std::size_t record_bytes = SSL3_RT_MAX_PLAIN_LENGTH;
/// For each system call.
constexpr std::size_t records_per_batch = 8;
constexpr std::size_t batch_bytes = records_per_batch * (record_bytes + 64);
/// Well within the 2^24.5 that RFC 8446 allows.
constexpr std::uint64_t records_per_key = 1U << 18U;

/// Without a handler at exit, which would take OpenSSL from jobs that are still closing. False once
/// the application's own has run.
bool start_openssl() { return ::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1; }

template <class Free, class Object>
void free_with(Free free, Object* object) {
  const ForkLock lock;
  start_openssl() ? void(free(object)) : leak(object);
}

/// Takes the first error off this thread's queue, and leaves none for the application to find.
unsigned long take_openssl_error() {
  const unsigned long error = ::ERR_get_error();
  ::ERR_clear_error();
  return error;
}

std::string_view reason_of(unsigned long error) {
  const char* reason = ::ERR_reason_error_string(error);
  return reason != nullptr ? reason : "no reason given";
}

void require_of_openssl(bool holds) {
  if (holds) return;
  throw Error(fmt::format("OpenSSL could not set up TLS 1.3: {}", reason_of(take_openssl_error())));
}

/// Whether an end that knows the job's identity has failed to prove its secret, or found that.
bool means_wrong_key(unsigned long error) {
  constexpr std::array reasons{SSL_R_BINDER_DOES_NOT_VERIFY,
                               SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC,
                               SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER, SSL_R_TLSV1_ALERT_DECRYPT_ERROR,
                               SSL_R_SSLV3_ALERT_BAD_RECORD_MAC};
  return std::ranges::find(reasons, ERR_GET_REASON(error)) != reasons.end();
}

Bytes take_front(Bytes& from, std::size_t most) {
  const Bytes taken = from.first(std::min(from.size(), most));
  from = from.subspan(taken.size());
  return taken;
}

ssize_t fail_to_send() {
  errno = EPIPE;
  return -1;
}

}  // namespace

struct Tls::Callbacks {
  static const Tls& owner_of(SSL* ssl) { return *static_cast<Tls*>(SSL_get_app_data(ssl)); }

  static SSL_SESSION* key_for(SSL* ssl) {
    const auto& key = owner_of(ssl).credentials_.secret.bits;
    SSL_SESSION* session = ::SSL_SESSION_new();
    if (session == nullptr) return nullptr;
    ::SSL_SESSION_set1_master_key(session, key.data(), key.size());
    ::SSL_SESSION_set_cipher(session, ::SSL_CIPHER_find(ssl, cipher_code.data()));
    ::SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION);
    return session;
  }

  static int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity,
                       std::size_t* size, SSL_SESSION** session) {
    *identity = reinterpret_cast<const unsigned char*>(owner_of(ssl).identity_.data());
    *size = owner_of(ssl).identity_.size();
    *session = key_for(ssl);
    return *session != nullptr ? 1 : 0;
  }

  /// With no key the handshake fails, since there is no certificate to fall back on.
  static int find_key(SSL* ssl, const unsigned char* identity, std::size_t size,
                      SSL_SESSION** session) {
    const auto words = words_of({reinterpret_cast<const char*>(identity), size});
    const bool is_ours = words.size() == 3 && words[0] == "uvcoll";
    const auto job = is_ours ? number_in<JobId>(words[1], 16) : std::nullopt;
    const auto allocation = is_ours ? number_in<std::uint64_t>(words[2], 16) : std::nullopt;
    const bool known =
        job && allocation && owner_of(ssl).credentials_.identity.matches({*job, *allocation});
    *session = known ? key_for(ssl) : nullptr;
    return 1;
  }
};

void FreeInOpenSsl::operator()(BIO* bio) const noexcept { free_with(::BIO_free, bio); }
void FreeInOpenSsl::operator()(SSL_CTX* context) const noexcept {
  free_with(::SSL_CTX_free, context);
}
void FreeInOpenSsl::operator()(SSL* ssl) const noexcept { free_with(::SSL_free, ssl); }

Tls::Tls(SharedDescriptor socket, const Credentials& credentials, Role role)
    : socket_(std::move(socket)),
      credentials_(credentials),
      identity_(fmt::format("uvcoll {:x} {:x}", credentials.identity.job,
                            credentials.identity.allocation)) {
  const ForkLock lock;  // OpenSSL takes locks of its own, which a child would find held.
  require_of_openssl(start_openssl());
  TlsContext& context = *credentials.context;
  if (!context) context.reset(::SSL_CTX_new(::TLS_method()));
  require_of_openssl(context != nullptr);
  ssl_.reset(::SSL_new(context.get()));
  SSL* const ssl = ssl_.get();
  BIO* inner = nullptr;
  BIO* outer = nullptr;
  require_of_openssl(ssl != nullptr && SSL_set_min_proto_version(ssl, TLS1_3_VERSION) == 1 &&
                     SSL_set_max_proto_version(ssl, TLS1_3_VERSION) == 1 &&
                     ::SSL_set_ciphersuites(ssl, cipher_name) == 1 &&
                     ::BIO_new_bio_pair(&inner, batch_bytes, &outer, batch_bytes) == 1);
  wire_.reset(outer);
  ::SSL_set_bio(ssl, inner, inner);
  SSL_set_app_data(ssl, this);
  ::SSL_clear_options(ssl, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  // Keys that will protect nothing may come from the quickest exchange. For the rest, the system's
  // own settings choose one.
  if (!credentials.encrypt) SSL_set1_groups_list(ssl, "X25519:P-256");
  if (role == Role::client) {
    ::SSL_set_psk_use_session_callback(ssl, Callbacks::offer_key);
    ::SSL_set_verify(ssl, SSL_VERIFY_PEER, nullptr);  // It trusts no certificate at all.
    ::SSL_set_connect_state(ssl);
  } else {
    ::SSL_set_psk_find_session_callback(ssl, Callbacks::find_key);
    ::SSL_set_num_tickets(ssl, 0);
    ::SSL_set_accept_state(ssl);
  }
}

HandshakeStep Tls::shake_hands() {
  while (true) {
    const int result = [this] {
      const ForkLock lock;
      ::ERR_clear_error();
      return ::SSL_do_handshake(ssl_.get());
    }();
    const bool flushed = flush();  // Even after an error, since its alert tells the other end why.
    if (result != 1 && ::SSL_get_error(ssl_.get(), result) != SSL_ERROR_WANT_READ) {
      return means_wrong_key(take_openssl_error()) ? HandshakeStep::denied
                                                   : HandshakeStep::stranger;
    }
    if (!flushed) return HandshakeStep::broken;  // A fresh socket has room for these few bytes.
    if (result == 1) {
      return ::SSL_session_reused(ssl_.get()) == 1 ? HandshakeStep::done : HandshakeStep::stranger;
    }
    const ssize_t count = fill();
    if (count == 0) errno = 0;
    if (count <= 0) return errno == EAGAIN ? HandshakeStep::pending : HandshakeStep::broken;
  }
}

bool Tls::has_unsent() const noexcept { return ::BIO_ctrl_pending(wire_.get()) != 0; }

/// False, with `errno`, unless the socket has taken all.
bool Tls::flush() noexcept {
  while (has_unsent()) {
    char* first = nullptr;
    const auto size = static_cast<std::size_t>(::BIO_nread0(wire_.get(), &first));
    const ssize_t count = ::send(socket_->get(), first, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0) return false;
    ::BIO_nread(wire_.get(), &first, static_cast<int>(count));
  }
  return true;
}

/// Moves bytes from the socket to OpenSSL, which has asked for more.
ssize_t Tls::fill() noexcept {
  const std::size_t wanted = reads_ahead_ ? SIZE_MAX : ::BIO_ctrl_get_read_request(wire_.get());
  char* first = nullptr;
  const auto room = static_cast<std::size_t>(::BIO_nwrite0(wire_.get(), &first));
  const ssize_t count = ::recv(socket_->get(), first, std::min(wanted, room), MSG_DONTWAIT);
  if (count > 0) ::BIO_nwrite(wire_.get(), &first, static_cast<int>(count));
  return count;
}

bool Tls::begin_call() noexcept { return start_openssl() && !busy_.exchange(true); }

/// A writer that has had all its bytes taken never calls again. So while some are encrypted but not
/// yet in the socket, the last is held back: it counts as taken only in a later call.
ssize_t Tls::send(Bytes head, Bytes body) noexcept {
  if (cannot_send_ || !begin_call()) return fail_to_send();
  std::size_t taken = 0;
  bool flushed = flush();
  if (flushed && std::exchange(holds_last_byte_, false)) {
    taken = take_front(head.empty() ? body : head, 1).size();
  }
  while (flushed && !cannot_send_ && !(head.empty() && body.empty())) {
    const std::size_t encrypted = encrypt(head, body);
    flushed = flush();
    holds_last_byte_ = !flushed && encrypted != 0;
    taken += encrypted - (holds_last_byte_ ? 1 : 0);
  }
  busy_ = false;
  sent_ += taken;
  if (cannot_send_) return fail_to_send();
  return taken == 0 && !flushed ? -1 : static_cast<ssize_t>(taken);
}

/// Takes a batch off the front of the two, and returns its size.
std::size_t Tls::encrypt(Bytes& head, Bytes& body) noexcept {
  const std::size_t before = head.size() + body.size();
  for (std::size_t i = 0; i != records_per_batch && !(head.empty() && body.empty()); ++i) {
    std::array<std::byte, record_bytes> joined;  // NOLINT(*-member-init): it is filled as needed.
    Bytes record = take_front(head.empty() ? body : head, record_bytes);
    if (record.size() < record_bytes && !body.empty()) {
      const Bytes more = take_front(body, record_bytes - record.size());
      std::ranges::copy(more, std::ranges::copy(record, joined.begin()).out);
      record = Bytes(joined).first(record.size() + more.size());
    }
    if (++records_sent_ % records_per_key == 0) {
      ::SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
    }
    if (::SSL_write(ssl_.get(), record.data(), static_cast<int>(record.size())) <= 0) {
      cannot_send_ = true;
      ::ERR_clear_error();
    }
  }
  return before - head.size() - body.size();
}

ssize_t Tls::receive(MutableBytes into) {
  if (failed_ || !begin_call()) return 0;
  std::size_t done = 0;
  ssize_t filled = 1;
  ::ERR_clear_error();
  while (done != into.size() && filled > 0) {
    std::size_t count = 0;
    if (::SSL_read_ex(ssl_.get(), &into[done], into.size() - done, &count) == 1) {
      done += count;
    } else if (::SSL_get_error(ssl_.get(), 0) != SSL_ERROR_WANT_READ) {
      fail(reason_of(take_openssl_error()));
    } else if (done != 0) {
      break;  // As with `recv`, a short count says nothing of what the socket holds.
    } else {
      filled = fill();
    }
  }
  const bool has_ended = filled == 0 || (filled < 0 && errno == ECONNRESET);
  if (has_ended && lacks_end_of_record()) {
    fail(fmt::format("it ended within a record. Or else rank {} died while sending that",
                     peer_rank_));
  }
  busy_ = false;
  starved_ = done != into.size();
  if (done == 0) return filled;
  received_ += done;
  loss_is_certain_at_.reset();
  return static_cast<ssize_t>(done);
}

bool Tls::lacks_end_of_record() const {
  return expects_whole_records_ && ::SSL_rstate_string(ssl_.get()) == std::string_view("RB");
}

void Tls::check_for_loss(std::chrono::milliseconds host_timeout) {
  const bool lacks_bytes = received_ < expected_ || lacks_end_of_record();
  if (failed_ || !starved_ || !lacks_bytes || has_unread(*socket_)) {
    loss_is_certain_at_.reset();
  } else if (!loss_is_certain_at_) {
    loss_is_certain_at_ =
        Clock::now() +
        longest_silence(host_timeout.count() != 0 ? host_timeout : Options().host_timeout);
  } else if (Clock::now() >= *loss_is_certain_at_) {
    fail(received_ < expected_
             ? "bytes that were sent have never come"
             : fmt::format("the end of a record has never come. Or else rank {} was stopped while "
                           "sending that",
                           peer_rank_));
  }
}

void Tls::fail(std::string_view evidence) {
  failed_ = true;
  flush();  // The alert, so that the peer names the same cause.
  busy_ = false;
  throw ConnectionError(
      peer_rank_,
      fmt::format("the encrypted connection between rank {} and rank {} was tampered "
                  "with or damaged on the way: {}",
                  std::min(own_rank_, peer_rank_), std::max(own_rank_, peer_rank_), evidence));
}

ssize_t Socket::send(Bytes head, Bytes body) const noexcept {
  if (tls) return tls->send(head, body);
  std::array parts{to_iovec(head), to_iovec(body)};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return ::sendmsg(descriptor->get(), &message, MSG_NOSIGNAL);
}

ssize_t Socket::receive(MutableBytes into) const {
  return tls ? tls->receive(into) : ::recv(descriptor->get(), into.data(), into.size(), 0);
}

}  // namespace uvcoll::detail
