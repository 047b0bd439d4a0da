#include "engine/failure.hpp"

#include <fmt/format.h>

#include <uvcoll/errors.hpp>

namespace uvcoll::detail {

void Failure::raise() const {
  switch (type) {
    case Type::mismatch: throw MismatchError(message);
    case Type::deadlock: throw DeadlockError(message);
    case Type::timeout: throw TimeoutError(message);
    case Type::cancelled: throw CancelledError(message);
    case Type::peer: break;
  }
  throw PeerError(rank, message);
}

Failure fault_of(int rank, std::string_view deed) {
  return {Failure::Type::peer, rank, fmt::format("rank {} {}", rank, deed)};
}

Failure peer_has_left(int peer, int rank, const std::string& call) {
  return fault_of(peer, fmt::format("left while rank {} still needed it for {}", rank, call));
}

}  // namespace uvcoll::detail
