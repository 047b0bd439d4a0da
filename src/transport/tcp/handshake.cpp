#include "transport/tcp/handshake.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace uvcoll::detail {
namespace {

constexpr std::uint64_t magic = 0x0a0d'6c6c'6f63'7675;  // "uvcoll\r\n"

}  // namespace

Handshake::Handshake(Descriptor socket, const Secret& secret, Stage stage)
    : socket_(share(std::move(socket))), secret_(secret), stage_(stage) {}

Handshake Handshake::as_client(Descriptor socket, const Secret& secret, const Greeting& greeting) {
  Handshake handshake(std::move(socket), secret, Stage::awaits_challenge);
  handshake.response_ = {Secret::random(), greeting, {}};
  return handshake;
}

Handshake Handshake::as_server(Descriptor socket, const Secret& secret, int rank) {
  Handshake handshake(std::move(socket), secret, Stage::challenges);
  handshake.challenge_ = {magic, Secret::random()};
  handshake.rank_ = rank;
  return handshake;
}

Handshake::Step Handshake::advance() {
  switch (stage_) {
    case Stage::challenges:
      stage_ = Stage::awaits_response;
      return send(bytes_of(challenge_)) == Step::done ? Step::pending : Step::broken;
    case Stage::awaits_challenge: return respond();
    case Stage::awaits_response: return verify_response();
    case Stage::awaits_verdict: break;
  }
  if (const Step step = receive(mutable_bytes_of(outcome_)); step != Step::done) return step;
  return outcome_.matches(proof_of("answerer")) ? Step::done : Step::denied;
}

Handshake::Step Handshake::respond() {
  if (const Step step = receive(mutable_bytes_of(challenge_)); step != Step::done) return step;
  if (challenge_.magic != magic) {
    error_ = ECONNREFUSED;  // Something else has the port.
    return Step::broken;
  }
  stage_ = Stage::awaits_verdict;
  response_.proof = proof_of("caller");
  return send(bytes_of(response_)) == Step::done ? Step::pending : Step::broken;
}

Handshake::Step Handshake::verify_response() {
  if (const Step step = receive(mutable_bytes_of(response_)); step != Step::done) return step;
  const bool proven = response_.proof.matches(proof_of("caller")) && greeting().to == rank_;
  const Step sent = send(bytes_of(proven ? proof_of("answerer") : Secret()));
  return proven ? sent : Step::denied;
}

Secret Handshake::proof_of(std::string_view role) const {
  return secret_.sign(bytes_of(Secret::hash_of(
      {text_bytes(role), bytes_of(challenge_), bytes_of(response_.nonce), bytes_of(greeting())})));
}

/// A fresh socket always has room for these few bytes.
Handshake::Step Handshake::send(Bytes message) {
  const ssize_t count = ::send(socket_->get(), message.data(), message.size(), MSG_NOSIGNAL);
  error_ = count < 0 ? errno : 0;
  return count == std::ssize(message) ? Step::done : Step::broken;
}

Handshake::Step Handshake::receive(MutableBytes message) {
  const MutableBytes rest = message.subspan(received_);
  const ssize_t count = ::recv(socket_->get(), rest.data(), rest.size(), 0);
  if (count <= 0) {
    error_ = count < 0 ? errno : 0;
    return error_ == EAGAIN || error_ == EINTR ? Step::pending : Step::broken;
  }
  received_ = (received_ + static_cast<std::size_t>(count)) % message.size();
  return received_ == 0 ? Step::done : Step::pending;
}

}  // namespace uvcoll::detail
