// The messages of a handshake, one of them damaged on its way between the two ends.

#include <sys/socket.h>

#include <array>

#include "fuzz/input.hpp"
#include "transport/network.hpp"
#include "transport/tcp/handshake.hpp"
#include "transport/tcp/tcp_socket.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

namespace {

/// As a socket to another host would be, which a Unix socket to this user is not taken for.
std::pair<Descriptor, Descriptor> tcp_pair() {
  static const Descriptor listener = listen_for_ranks(ListenOn::loopback, {}, 0, 1);
  Descriptor near = start_connecting(*own_address(listener), own_port(listener), std::nullopt);
  Descriptor far;
  while (!far) far = accept_connection(listener, Users::any);
  const linger no_time_wait{1, 0};
  for (const Descriptor* end : {&near, &far}) {
    tune(*end, Traffic::control, {});
    ::setsockopt(end->get(), SOL_SOCKET, SO_LINGER, &no_time_wait, sizeof(no_time_wait));
  }
  return {std::move(near), std::move(far)};
}

Handshake::Step advance(Handshake& end) try {
  return end.advance();
} catch (const ConnectionError&) {
  return Handshake::Step::denied;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  const std::size_t damaged_message = input.number() % 4U;
  const Credentials credentials{{7}, Secret::hash_of({text_bytes("the job")})};
  const Greeting greeting{.from = 1, .world = 2};
  auto [client_socket, to_client] = tcp_pair();
  auto [server_socket, to_server] = tcp_pair();
  std::array ends{Handshake::as_client(std::move(client_socket), credentials, greeting),
                  Handshake::as_server(std::move(server_socket), credentials, 0)};
  const std::array relays{std::move(to_client), std::move(to_server)};

  std::array steps{Handshake::Step::pending, Handshake::Step::pending};
  bool altered = false;
  for (std::size_t turn = 0; turn != 5; ++turn) {
    const std::size_t side = turn % 2;
    if (steps[side] == Handshake::Step::pending) steps[side] = advance(ends[side]);
    const Encoded sent = read_all(relays[side]);
    Encoded passed = turn == damaged_message ? input.damage(sent) : sent;
    passed.resize(std::min(passed.size(), sent.size()));
    altered = altered || passed != sent;
    expect(write_all(relays[1 - side].get(), passed), "the relay passes it on");
  }
  // TLS ignores a few bytes of the headers of its first records, so a change need not fail it.
  const bool client_is_done = steps[0] == Handshake::Step::done;
  const bool server_is_done = steps[1] == Handshake::Step::done;
  expect(altered || client_is_done, "a sound handshake succeeds");
  expect(!client_is_done || server_is_done, "the client takes no verdict that was not given");
  expect(!altered || damaged_message < 3 || !client_is_done, "nor a damaged one");
  expect(!server_is_done || std::ranges::equal(bytes_of(ends[1].greeting()), bytes_of(greeting)),
         "the server takes only the greeting that was sent");
  return 0;
}
