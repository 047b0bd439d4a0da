#include "launch/ticket.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <sstream>
#include <uvcoll/errors.hpp>

#include "launch/roster.hpp"
#include "transport/handshake.hpp"

namespace uvcoll::detail {

namespace {

Descriptor adopt(int fd) {
  ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return Descriptor(fd);
}

}  // namespace

std::string write_ticket(const Placement& placement) {
  return fmt::format("{} {} {} {} {} {} {}", protocol_version, placement.job, placement.rank,
                     placement.world, placement.listener.get(), placement.supervisor.get(),
                     placement.secret.hex());
}

Placement redeem_ticket(const std::string& ticket) {
  std::istringstream fields(ticket);
  int version = 0;
  if (fields >> version && version != protocol_version) {
    throw Error(
        fmt::format("init: `uvcoll run` speaks protocol {} and this program speaks {}; use "
                    "the command from the release that the program was built with",
                    version, protocol_version));
  }
  Placement placement;
  int listener = -1;
  int supervisor = -1;
  std::string hex;
  fields >> placement.job >> placement.rank >> placement.world >> listener >> supervisor >> hex;
  const std::optional<Secret> secret = Secret::from_hex(hex);
  if (!secret || placement.rank < 0 || placement.rank >= placement.world ||
      placement.world > max_ranks || !listens_as(listener, placement.job, placement.rank) ||
      ::fcntl(supervisor, F_GETFD) < 0) {
    throw Error(fmt::format(
        "init: the descriptors from `uvcoll run` are gone. A wrapper must pass them on, and each "
        "rank may call init once; a child of a rank that wants a world of one must unset {}",
        ticket_variable));
  }
  placement.listener = adopt(listener);
  placement.supervisor = adopt(supervisor);
  placement.secret = *secret;
  return placement;
}

}  // namespace uvcoll::detail
