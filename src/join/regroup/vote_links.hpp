#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <set>

#include "join/regroup/voters.hpp"
#include "transport/control/channel.hpp"
#include "transport/control/ready_set.hpp"
#include "transport/tcp/authenticating_listener.hpp"
#include "transport/tcp/dialer.hpp"

namespace uvcoll::detail {

enum class VoteFrame : std::uint8_t { state, texts, loss };

/// A voter's connections to the others, for as long as it regroups.
class VoteLinks {
 public:
  struct Hooks {
    /// There is a new connection, or what was sent on an old one may be lost.
    std::function<void(int rank)> on_connected;
    std::function<void(int rank, VoteFrame, Bytes)> on_frame;
    /// It has refused a connection, or its host is silent.
    std::function<void(int rank)> on_gone;
  };

  VoteLinks(const Voters& voters, std::chrono::milliseconds host_timeout, Hooks hooks);

  /// Somebody has waited for `rank` already, so its dialer, or the next, is hurried.
  void note_waited_for(int rank) { waited_for_.insert(rank); }
  /// Keeps a connection to `rank` from now on, until it is gone.
  void watch(int rank);
  /// False, and nothing is sent, if there is no connection.
  bool send(int rank, VoteFrame kind, Bytes payload);
  /// Waits for that long at most, and handles what has happened.
  void run_once(std::chrono::milliseconds most = std::chrono::milliseconds(20));
  /// Waits briefly for what has yet to be sent.
  void flush();

 private:
  [[nodiscard]] Dialer dialer_for(int rank) const;
  void add(int rank, const Socket& socket);
  void accept();
  void dial();
  void read();

  const Voters& voters_;
  Credentials credentials_;
  std::chrono::milliseconds host_timeout_;
  std::set<int> waited_for_;
  Hooks hooks_;
  std::list<AuthenticatingListener> listeners_;
  std::map<int, Dialer> dialers_;
  std::multimap<int, Channel> channels_;  // Two, if both ranks have dialed at once.
  ReadySet ready_;
  bool has_news_ = false;
};

}  // namespace uvcoll::detail
