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

Failure peer_has_left(int peer, int rank, const std::string& call) {
  return {Failure::Type::peer, peer,
          fmt::format("rank {} left while rank {} still needed it for {}", peer, rank, call)};
}

}  // namespace uvcoll::detail
