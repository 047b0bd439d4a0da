#include "join/launchers/launch_handoff.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <sstream>
#include <uvcoll/errors.hpp>

#include "transport/tcp/handshake.hpp"

namespace uvcoll::detail {
namespace {

Descriptor adopt(int fd) {
  ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return Descriptor(fd);
}

}  // namespace

std::string write_handoff(const RankSetup& setup) {
  return fmt::format("{} {} {} {} {} {} {}", protocol_version, setup.job, setup.rank, setup.world,
                     setup.listener.get(), setup.supervisor.get(), setup.secret.hex());
}

RankSetup accept_handoff(const std::string& handoff) {
  std::istringstream fields(handoff);
  int version = 0;
  if (fields >> version && version != protocol_version) {
    throw Error(
        fmt::format("init: `uvcoll run` speaks protocol {} and this program speaks {}; use "
                    "the command from the release that the program was built with",
                    version, protocol_version));
  }
  RankSetup setup;
  int listener = -1;
  int supervisor = -1;
  std::string hex;
  fields >> setup.job >> setup.rank >> setup.world >> listener >> supervisor >> hex;
  const std::optional<Secret> secret = Secret::from_hex(hex);
  if (!secret || setup.rank < 0 || setup.rank >= setup.world || setup.world > max_ranks ||
      !listens_as(listener, setup.job, setup.rank) || ::fcntl(supervisor, F_GETFD) < 0) {
    throw Error(fmt::format(
        "init: the descriptors from `uvcoll run` are gone. A wrapper must pass them on, and each "
        "rank may call init once; a child of a rank that wants a world of one must unset {}, "
        "RANK and WORLD_SIZE",
        handoff_variable));
  }
  setup.listener = adopt(listener);
  setup.supervisor = adopt(supervisor);
  setup.secret = *secret;
  return setup;
}

}  // namespace uvcoll::detail
