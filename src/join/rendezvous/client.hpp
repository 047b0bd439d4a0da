#pragma once

#include <string>
#include <vector>

#include "join/joining_rank.hpp"
#include "join/rendezvous/items.hpp"
#include "transport/tcp/dialer.hpp"

namespace uvcoll::detail {

struct Dialed {
  Dialer::Result result;
  SharedDescriptor socket;  // Once connected.
};

/// One try at reaching the server, and proving the key to it.
Dialed dial(const JoiningRank& self, const std::vector<Dialer::Route>& routes);

/// The side of the rendezvous of every rank but 0.
class RendezvousClient {
 public:
  RendezvousClient(JoiningRank& self, SharedDescriptor socket);

  Texts exchange(const std::string& mine);

 private:
  JoiningRank& self_;
  Channel channel_;
};

}  // namespace uvcoll::detail
