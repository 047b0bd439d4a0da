#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "join/joining_rank.hpp"
#include "join/rendezvous/items.hpp"
#include "transport/tcp/authenticating_listener.hpp"

namespace uvcoll::detail {

/// Rank 0's side of the rendezvous.
class RendezvousServer {
 public:
  /// `network` is empty if all ranks are to be on this host. `advice` is for a timeout's error.
  RendezvousServer(JoiningRank& self, std::string advice, Descriptor local, Descriptor network);

  Texts exchange(const std::string& mine);

 private:
  struct Client {
    Channel channel;
    int rank;
  };

  void await_texts();
  void send_texts(const Texts& texts);
  void run_once();
  void register_client(const AuthenticatedSocket& accepted);
  void listen_to(Client& client);
  void refuse(bool timed_out, const std::string& reason);

  JoiningRank& self_;
  std::string advice_;
  std::list<Client> clients_;
  /// Closed before the clients are let go, so that none takes this rendezvous for its next.
  std::list<AuthenticatingListener> listeners_;
  std::vector<bool> has_come_;
  Texts texts_;  // Of this round; empty for a rank that has yet to send one.
  std::optional<RefusalItem> refusal_;
  Clock::time_point lingers_until_;
};

}  // namespace uvcoll::detail
