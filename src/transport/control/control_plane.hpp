#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "transport/control/channel.hpp"
#include "transport/control/frames.hpp"
#include "transport/control/ready_set.hpp"
#include "transport/control/relay.hpp"
#include "transport/network.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::detail {

/// How a rank came to be out of reach.
enum class Loss : std::uint8_t {
  left,  // It said goodbye, or was gone before we first spoke.
  died,
  cut_off,
};

/// A rank's control channels: to its supervisor, and to each rank that it has had to do with.
class ControlPlane {
 public:
  struct Hooks {
    std::function<void(int from, Channel::Frame&)> on_frame;
    std::function<void(int rank, Loss)> on_loss;
    /// Starts dialing a rank on another host, and returns false for one on this. `attach` or
    /// `give_up` follows.
    std::function<bool(int rank)> dial_remote;
  };

  /// Takes the listener and the supervisor's socket out of `setup`.
  ControlPlane(RankSetup& setup, Hooks hooks);

  /// Connects on first use, and frames on a channel arrive in order. But a notice opens no channel:
  /// where there is none, the supervisor or else the `Relay` takes it.
  void send(int rank, FrameKind kind, Bytes payload,
            std::vector<SharedDescriptor> descriptors = {});
  /// Sends a notice on every channel, and along a tree that joins all ranks. If each rank passes on
  /// what it hears, all hear it. A small job's ranks are all told, since one that is busy elsewhere
  /// passes on nothing.
  void flood_notice(Bytes notice);

  void attach(int rank, Socket socket);
  void give_up(int rank, Loss loss);
  void add_accepted(Socket socket);

  [[nodiscard]] bool supervised() const noexcept { return supervised_; }
  /// After a goodbye, the supervisor is free to hang up.
  [[nodiscard]] bool lost_supervisor() const {
    return supervisor_ && supervisor_->ended() && !said_goodbye_;
  }
  [[nodiscard]] bool backed_up(int rank) const;
  [[nodiscard]] bool flushed() const;
  /// Whether `watch` would now ask for more than it last did.
  [[nodiscard]] bool wants_watching() const noexcept { return wants_watching_; }

  void watch(Interests& interests);
  /// Handles what has come on the `ready` descriptors, and retries what could not be sent.
  void service(std::span<const Descriptor* const> ready);
  /// Of the channels to other hosts. The next `service` reports those that it ends.
  void check_health(std::chrono::milliseconds host_timeout);
  /// Adds the ranks to which a frame is having to be sent again.
  void add_destinations(std::set<int>& ranks) const;
  /// Ends every channel as one that leaves on purpose. It allocates nothing and changes no list, so
  /// an `exit` may call it on top of any other member.
  void say_goodbye() noexcept;
  /// Says goodbye and closes every channel, for good.
  void shut_down();

 private:
  struct PeerChannel {
    Channel channel;
    std::optional<int> rank{};  // Unknown until a client has said hello.
    bool courier = false;       // Then it never has a rank.
    bool redials = false;       // The listener was too busy.
    bool heard = false;
    bool dropped = false;
    std::optional<Loss> loss{};
  };

  struct Route {
    PeerChannel* peer = nullptr;
    bool gone = false;
    bool lost = false;  // It has gone, and not by leaving.
    int unanswered = 0;
  };

  [[nodiscard]] int world() const noexcept { return static_cast<int>(routes_.size()); }
  Route& route_to(int rank) { return routes_[static_cast<std::size_t>(rank)]; }
  PeerChannel* channel_to(int rank);
  void send_on(Channel& channel, FrameKind kind, Bytes payload,
               std::vector<SharedDescriptor> descriptors = {});
  void connect(PeerChannel& peer) const;
  [[nodiscard]] PeerChannel* dialing(int rank);
  [[nodiscard]] Relay::Reach reach_of(int rank);
  bool send_by_others(int rank, Bytes notice);

  void accept_clients();
  Descriptor accept_client();
  void refill_reserve();
  [[nodiscard]] bool waits_for_reserve() const;
  void read(PeerChannel& peer);
  void identify(PeerChannel& peer);
  void read_supervisor();
  void take_in_everything();
  void take_parcels(Bytes frame);
  void deliver(int from, Bytes notice);
  void report_departures();
  void remove_finished_channels();

  JobId job_;
  int rank_;
  Hooks hooks_;
  SharedDescriptor listener_;
  bool supervised_;
  std::optional<Channel> supervisor_;
  std::vector<std::unique_ptr<PeerChannel>> peers_;
  std::vector<Route> routes_;   // If two ranks dial at once, each sends on its own channel.
  std::optional<Relay> relay_;  // Only in a large job with no supervisor.
  Descriptor reserve_;          // Makes room for a courier when descriptors have run out.
  std::vector<int> said_to_have_left_;
  ReadySet ready_;
  bool wants_watching_ = true;
  std::atomic<bool> said_goodbye_ = false;
  unsigned forks_ = fork_count();
};

}  // namespace uvcoll::detail
