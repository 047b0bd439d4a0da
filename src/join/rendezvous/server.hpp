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
  /// `advice` says where it listens, for when ranks do not come.
  RendezvousServer(JoiningRank& self, const Credentials& credentials,
                   std::vector<Descriptor> listeners, std::string advice);

  Texts exchange(const std::string& mine);

 private:
  struct Client {
    Channel channel;
    int rank;
  };

  void await_texts();
  void wait_for_ranks(const std::vector<int>& missing);
  [[nodiscard]] std::string remarks() const;
  void send_texts(const Texts& texts);
  void run_once();
  void register_client(const AuthenticatedSocket& accepted);
  void listen_to(Client& client);
  void refuse(Refusal kind, const std::string& reason);

  JoiningRank& self_;
  std::string advice_;
  std::list<Client> clients_;
  /// Closed before the clients are let go, so that none takes this rendezvous for its next.
  std::list<AuthenticatingListener> listeners_;
  std::vector<bool> has_come_;
  Texts texts_;  // Of this round; empty for a rank that has yet to send one.
  std::optional<RefusalItem> refusal_;
  Clock::time_point lingers_until_;
  Clock::time_point next_report_ = Clock::now() + std::chrono::seconds(1);
  std::string last_report_;  // Of who is missing.
};

}  // namespace uvcoll::detail
