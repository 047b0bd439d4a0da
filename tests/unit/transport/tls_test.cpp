#include "transport/tcp/tls.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "support/catch.hpp"

using namespace uvcoll::detail;

namespace {

Credentials credentials(JobIdentity identity, const char* secret = "secret") {
  return {identity, Secret::hash_of({text_bytes(secret)}), true};
}

struct TlsPair {
  explicit TlsPair(const Credentials& ours = credentials({1}),
                   const Credentials& theirs = credentials({1}),
                   std::pair<Descriptor, Descriptor> ends = socket_pair())
      : client_socket(share(std::move(ends.first))),
        client(client_socket, ours, Tls::Role::client),
        server(share(std::move(ends.second)), theirs, Tls::Role::server) {
    for (int turn = 0; turn != 2; ++turn) {
      client_step = client.shake_hands();
      if (server_step == HandshakeStep::pending) server_step = server.shake_hands();
    }
    server.read_ahead();
  }

  SharedDescriptor client_socket;
  Tls client;
  Tls server;
  HandshakeStep client_step = HandshakeStep::pending;
  HandshakeStep server_step = HandshakeStep::pending;
};

}  // namespace

TEST_CASE("TLS tells another secret from another job") {
  using Step = HandshakeStep;
  const auto [theirs, expected] =
      GENERATE(table<Credentials, Step>({{credentials({1, 2}), Step::done},
                                         {credentials({1, 0}), Step::done},
                                         {credentials({1, 2}, "another"), Step::denied},
                                         {credentials({1, 3}), Step::stranger},
                                         {credentials({0, 2}), Step::stranger},
                                         {credentials({4, 2}, "another"), Step::stranger}}));
  const TlsPair pair(credentials({1, 2}), theirs);
  CHECK(pair.client_step == expected);
  CHECK(pair.server_step == expected);
}

TEST_CASE("TLS has delivered every byte that it has taken, however full the socket gets") {
  TlsPair pair;
  const int room = GENERATE(1, 60'000, 400'000);
  ::setsockopt(pair.client_socket->get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
  std::minstd_rand random(7);  // NOLINT(cert-*): the same in every run.
  std::vector<std::byte> sent(2 * MiB);
  std::ranges::generate(sent, [&] { return static_cast<std::byte>(random()); });
  std::vector<std::byte> received(sent.size());
  std::size_t done = 0;
  const auto receive = [&](std::size_t most) {
    const MutableBytes into = std::span(received).subspan(done);
    const ssize_t count =
        into.empty() ? 0 : pair.server.receive(into.first(std::min(most, into.size())));
    done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    return count > 0;
  };

  for (Bytes rest = sent; !rest.empty();) {
    // One message, in a head and a body. Once it is taken, nothing more is asked of the sender.
    Bytes message = rest.first(std::min(rest.size(), 1 + (random() % (1U << (random() % 20)))));
    rest = rest.subspan(message.size());
    while (!message.empty()) {
      const std::size_t head = std::min<std::size_t>(message.size(), random() % 40);
      const ssize_t count = pair.client.send(message.first(head), message.subspan(head));
      message = message.subspan(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
      if (!message.empty()) receive(1 + (random() % 50'000));
    }
    while (receive(SIZE_MAX)) {
    }
    REQUIRE(done == sent.size() - rest.size());
  }
  CHECK((received == sent));
}

TEST_CASE("a record without its end may be the sender's doing, and TLS says so") {
  TlsPair pair;
  pair.server.set_ranks(1, 0);
  pair.server.expect_whole_records();
  const int room = 1;
  ::setsockopt(pair.client_socket->get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
  std::vector<std::byte> message(16 * KiB);
  pair.client.send(message);
  REQUIRE(pair.client.has_unsent());
  REQUIRE(pair.server.receive(message) < 0);

  SECTION("the sender has died") {
    ::shutdown(pair.client_socket->get(), SHUT_WR);
    CHECK_THROWS_WITH(pair.server.receive(message), contains("damaged") && contains("rank 0 died"));
  }
  SECTION("the sender is stopped") {
    constexpr std::chrono::milliseconds host_timeout(3);
    pair.server.check_for_loss(host_timeout);
    std::this_thread::sleep_for(host_timeout);
    CHECK_THROWS_WITH(pair.server.check_for_loss(host_timeout),
                      contains("damaged") && contains("rank 0 was stopped"));
  }
}

TEST_CASE("TLS goes on through a change of keys") {
  TlsPair pair;
  constexpr std::uint32_t records = 270'000;
  std::uint32_t wrong = 0;
  for (std::uint32_t sent = 0; sent != records; ++sent) {
    std::uint32_t received = 0;
    pair.client.send(bytes_of(sent));
    pair.server.receive(mutable_bytes_of(received));
    wrong += received == sent ? 0 : 1;
  }
  CHECK(wrong == 0);
}
