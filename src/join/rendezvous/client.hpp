#pragma once

#include <string>

#include "join/joining_rank.hpp"
#include "join/rendezvous/items.hpp"

namespace uvcoll::detail {

/// The side of the rendezvous of every rank but 0.
class RendezvousClient {
 public:
  RendezvousClient(JoiningRank& self, Socket socket);

  Texts exchange(const std::string& mine);

 private:
  Channel::Frame next_item();
  bool keeps_waiting();

  JoiningRank& self_;
  Channel channel_;
  std::string missing_;  // As the server last said.
};

}  // namespace uvcoll::detail
