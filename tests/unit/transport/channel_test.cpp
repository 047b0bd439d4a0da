#include "transport/control/channel.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "support/catch.hpp"

namespace uvcoll::detail {
namespace {

constexpr std::uint8_t ordinary_kind = 1;
constexpr std::uint8_t last_kind = 2;

std::vector<std::uint8_t> kinds_until_end(Channel& channel) {
  std::vector<std::uint8_t> kinds;
  while (const auto frame = channel.receive()) kinds.push_back(frame->kind);
  REQUIRE(channel.ended());
  return kinds;
}

}  // namespace

TEST_CASE("a signal handler that interrupts a channel's send can still end it") {
  auto [near, far] = socket_pair();
  // The kernel then signals this, the main thread, as the sender's system call returns.
  const f_owner_ex owner{F_OWNER_TID, ::getpid()};
  REQUIRE(::fcntl(far.get(), F_SETOWN_EX, &owner) == 0);
  REQUIRE(::fcntl(far.get(), F_SETFL, O_NONBLOCK | O_ASYNC) == 0);
  Channel sender(share(std::move(near)));
  Channel receiver(share(std::move(far)));

  static const Channel* interrupted = nullptr;
  interrupted = &sender;
  (void)std::signal(SIGIO, [](int) {
    (void)std::signal(SIGIO, SIG_IGN);
    interrupted->end_with(last_kind);
  });
  sender.send(ordinary_kind, text_bytes("credit"));
  CHECK(kinds_until_end(receiver) == std::vector{ordinary_kind, last_kind});
}

TEST_CASE("a channel sends no last frame into the middle of another") {
  auto [near, far] = socket_pair();
  const SharedDescriptor wire = share(std::move(far));
  Channel sender(share(std::move(near)));
  const std::vector<std::byte> payload(Channel::max_frame_bytes);
  while (sender.flushed()) sender.send(ordinary_kind, payload);

  std::vector<std::byte> room(payload.size());
  while (::read(wire->get(), room.data(), room.size()) > 0) {
  }
  sender.end_with(last_kind);
  CHECK(::read(wire->get(), room.data(), room.size()) == 0);
}

}  // namespace uvcoll::detail
