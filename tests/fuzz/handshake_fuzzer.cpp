// The three messages of a handshake, one of them damaged on its way between the two ends.

#include <array>

#include "fuzz/input.hpp"
#include "transport/control/local_socket.hpp"
#include "transport/tcp/handshake.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Input input(data, size);
  const std::size_t damaged_message = input.number() % 3U;
  const Secret secret = Secret::hash_of({text_bytes("the job")});
  auto [server_socket, to_server] = socket_pair();
  auto [client_socket, to_client] = socket_pair();
  std::array ends{Handshake::as_server(std::move(server_socket), secret, 0),
                  Handshake::as_client(std::move(client_socket), secret, {.from = 1, .world = 2})};
  const std::array relays{std::move(to_server), std::move(to_client)};

  std::array steps{Handshake::Step::pending, Handshake::Step::pending};
  bool altered = false;
  for (std::size_t turn = 0; turn != 4; ++turn) {
    const std::size_t side = turn % 2;
    if (steps[side] == Handshake::Step::pending) steps[side] = ends[side].advance();
    const Encoded sent = read_all(relays[side]);
    Encoded passed = turn == damaged_message ? input.damage(sent) : sent;
    passed.resize(std::min(passed.size(), sent.size()));
    altered = altered || passed != sent;
    expect(write_all(relays[1 - side].get(), passed), "the relay passes it on");
  }
  expect((steps[0] == Handshake::Step::done) == (!altered || damaged_message == 2),
         "the server accepts exactly the sound responses to its challenge");
  expect((steps[1] == Handshake::Step::done) == !altered,
         "the client accepts only a sound verdict");
  return 0;
}
