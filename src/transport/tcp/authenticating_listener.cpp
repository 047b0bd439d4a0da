#include "transport/tcp/authenticating_listener.hpp"

#include <utility>
#include <uvcoll/errors.hpp>

#include "transport/control/local_socket.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

/// A rank that is too busy to answer in this time simply connects again.
constexpr std::chrono::seconds time_for_handshake{10};
constexpr std::size_t spare_clients = 32;

}  // namespace

AuthenticatingListener::AuthenticatingListener(SharedDescriptor listener,
                                               const Credentials& credentials, int rank, int world,
                                               IpAddresses only_at)
    : listener_(std::move(listener)),
      credentials_(credentials),
      rank_(rank),
      only_at_(std::move(only_at)),
      most_clients_(static_cast<std::size_t>(world) + spare_clients) {}

std::vector<AuthenticatedSocket> AuthenticatingListener::admit() {
  const auto now = Clock::now();
  // Only so many at a time, or a flood could push a rank out before it has had its turn.
  for (std::size_t taken = 0; taken != spare_clients / 2; ++taken) {
    Descriptor socket = accept_client();
    if (!socket) break;
    if (!dialed_right_address(socket)) continue;
    clients_.push_back(
        {Handshake::as_server(std::move(socket), credentials_, rank_), now + time_for_handshake});
  }
  std::vector<AuthenticatedSocket> admitted;
  for (auto client = clients_.begin(); client != clients_.end();) {
    Handshake& handshake = client->handshake;
    const Handshake::Step step = handshake.advance();
    if (step == Handshake::Step::done) {
      admitted.push_back({handshake.greeting(), handshake.socket()});
    } else if (step != Handshake::Step::pending) {
      refusals_.insert(step);
    }
    const bool stays = step == Handshake::Step::pending && now < client->deadline &&
                       clients_.size() <= most_clients_;
    client = stays ? std::next(client) : clients_.erase(client);
  }
  return admitted;
}

/// Those that are here may be couriers, whose descriptors will soon be free again.
Descriptor AuthenticatingListener::accept_client() const try {
  return accept_connection(*listener_, Users::any);
} catch (const Error&) {
  if (clients_.empty()) throw;
  return {};
}

/// Binding the listener to a device would need privileges before Linux 5.7, and would shut out what
/// is routed to an address by way of another interface.
bool AuthenticatingListener::dialed_right_address(const Descriptor& client) const {
  if (only_at_.empty()) return true;
  const std::optional<IpAddress> dialed = own_address(client);
  return dialed && (dialed->is_loopback() || is_among(only_at_, *dialed));
}

void AuthenticatingListener::watch(Interests& interests) const {
  interests.push_back({listener_});
  for (const Client& client : clients_) client.handshake.watch(interests);
}

}  // namespace uvcoll::detail
