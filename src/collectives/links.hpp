#pragma once

#include "base/byte_stream.hpp"

namespace uvcoll::detail {

/// What a blocked transfer is waiting for a peer to do.
struct PeerWait {
  int peer;
  WaitFor what;
};

/// One rank's links to the others of its group: a stream of bytes each way for each peer.
class Links {
 public:
  /// Makes the link on first use.
  virtual StreamWriter& writer(int peer) = 0;
  /// Null until the peer has made the link.
  virtual StreamReader* reader(int peer) = 0;

 protected:
  ~Links() = default;
};

}  // namespace uvcoll::detail
