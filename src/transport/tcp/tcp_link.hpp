#pragma once

#include <memory>

#include "transport/link.hpp"
#include "transport/tcp/tls.hpp"

namespace uvcoll::detail {

/// The two links between a pair of ranks share one connection, so that acknowledgements ride on
/// data. Until it is made, they are merely full and empty.
struct TcpConnection {
  Socket socket;
  std::uint64_t bytes_told = 0;  // The latest count of sent bytes that the peer has had.
  bool asked_to_dial = false;    // We have asked the peer to dial.
  bool dialing = false;
  bool ended = false;    // Nothing more will come.
  bool blocked = false;  // Nothing more can be sent.
};

std::unique_ptr<LinkWriter> tcp_writer(std::shared_ptr<TcpConnection> connection);
std::unique_ptr<LinkReader> tcp_reader(std::shared_ptr<TcpConnection> connection);

}  // namespace uvcoll::detail
