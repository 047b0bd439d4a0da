#include "transport/tcp/handshake.hpp"

#include <cerrno>
#include <utility>

#include "transport/network.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

std::uint64_t id_of(const Secret& key) {
  return Secret::hash_of({text_bytes("key"), bytes_of(key)}).first_bits();
}

}  // namespace

Handshake::Handshake(Descriptor socket, const Credentials& credentials, Tls::Role role)
    : socket_{share(std::move(socket))}, credentials_(credentials), role_(role) {}

Handshake Handshake::as_client(Descriptor socket, const Credentials& credentials,
                               const Greeting& greeting) {
  Handshake handshake(std::move(socket), credentials, Tls::Role::client);
  handshake.request_ = {greeting, credentials.identity, id_of(credentials.secret),
                        credentials.encrypt ? 1U : 0U};
  return handshake;
}

Handshake Handshake::as_server(Descriptor socket, const Credentials& credentials, int rank) {
  Handshake handshake(std::move(socket), credentials, Tls::Role::server);
  handshake.rank_ = rank;
  return handshake;
}

Handshake::Step Handshake::advance() try {
  switch (stage_) {
    case Stage::connects: return connect();
    case Stage::shakes_hands: return shake_hands();
    case Stage::awaits_greeting: return judge_greeting();
    case Stage::awaits_verdict: break;
  }
  return hear_verdict();
} catch (const ConnectionError&) {
  // A server may have taken the connection by now, so its client must not just try again.
  if (role_ == Tls::Role::client) throw;
  return Step::denied;
}

void Handshake::watch(Interests& interests) const {
  interests.push_back({socket_.descriptor, true, !is_connected()});
}

Handshake::Step Handshake::connect() {
  errno = connection_error(*socket_.descriptor);
  if (errno != 0) return errno == EINPROGRESS ? Step::pending : Step::broken;
  if (!leads_to_own_user(*socket_.descriptor)) {
    socket_.tls = std::make_shared<Tls>(socket_.descriptor, credentials_, role_);
    socket_.tls->set_ranks(greeting().from, greeting().to);
  }
  stage_ = Stage::shakes_hands;
  return shake_hands();
}

Handshake::Step Handshake::shake_hands() {
  const Step step = socket_.tls ? socket_.tls->shake_hands() : Step::done;
  if (step != Step::done) return step;
  if (role_ == Tls::Role::server) {
    stage_ = Stage::awaits_greeting;
    return judge_greeting();
  }
  stage_ = Stage::awaits_verdict;
  return send(bytes_of(request_)) == Step::done ? Step::pending : Step::broken;
}

Handshake::Step Handshake::judge_greeting() {
  if (const Step step = receive(mutable_bytes_of(request_)); step != Step::done) return step;
  Step verdict = Step::done;
  if (!credentials_.identity.matches(request_.identity) || greeting().to != rank_) {
    verdict = Step::stranger;
  } else if (request_.key_id != id_of(credentials_.secret)) {
    verdict = Step::denied;
  } else if ((request_.encrypt != 0) != credentials_.encrypt) {
    verdict = Step::disagrees;
  }
  if (send(bytes_of(verdict)) != Step::done) return Step::broken;
  return verdict == Step::done ? finish() : verdict;
}

Handshake::Step Handshake::hear_verdict() {
  Step verdict{};
  if (const Step step = receive(mutable_bytes_of(verdict)); step != Step::done) return step;
  if (verdict == Step::done) return finish();
  return verdict == Step::denied || verdict == Step::disagrees ? verdict : Step::stranger;
}

Handshake::Step Handshake::finish() {
  if (!credentials_.encrypt) socket_.tls.reset();
  if (!socket_.tls) return Step::done;
  const bool client = role_ == Tls::Role::client;
  socket_.tls->set_ranks(client ? greeting().from : rank_,
                         client ? greeting().to : greeting().from);
  socket_.tls->read_ahead();
  return Step::done;
}

/// A fresh socket always has room for these few bytes.
Handshake::Step Handshake::send(Bytes message) {
  return socket_.send(message) == std::ssize(message) ? Step::done : Step::broken;
}

Handshake::Step Handshake::receive(MutableBytes message) {
  const ssize_t count = socket_.receive(message.subspan(received_));
  if (count == 0) errno = 0;
  if (count <= 0) return errno == EAGAIN || errno == EINTR ? Step::pending : Step::broken;
  received_ += static_cast<std::size_t>(count);
  return received_ == message.size() ? Step::done : Step::pending;
}

}  // namespace uvcoll::detail
