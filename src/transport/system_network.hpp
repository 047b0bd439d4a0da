#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <uvcoll/options.hpp>

#include "base/crowding.hpp"
#include "transport/control/control_plane.hpp"
#include "transport/network.hpp"
#include "transport/pipe/pipe_link.hpp"
#include "transport/shm/host_memory.hpp"
#include "transport/shm/shared_heap.hpp"
#include "transport/shm/shm_ring.hpp"
#include "transport/tcp/tcp_connections.hpp"
#include "transport/tcp/tcp_connector.hpp"

namespace uvcoll::detail {

/// The real network: shared memory or pipes within a host, and TCP between hosts.
///
/// A link's writer makes it and offers it over their control channel, so ranks that never talk
/// share nothing but their host's memory. Where the job has no supervisor, the ranks stand in for
/// it: they notice each other's deaths, and pass on what they would have told it.
class SystemNetwork final : public Network {
 public:
  struct Hooks {
    std::function<void(int from, Bytes notice)> on_notice;
    std::function<void(int rank)> on_departure;
    std::function<void(int rank, Loss, const std::string& message)> on_death;
  };

  SystemNetwork(RankSetup setup, const Options& options, Hooks hooks);
  SystemNetwork(const SystemNetwork&) = delete;
  SystemNetwork& operator=(const SystemNetwork&) = delete;
  ~SystemNetwork() { leave_host(); }

  StreamWriter& writer(const LinkId& link) override;
  StreamReader* reader(const LinkId& link) override;
  void release(GroupId group) override;
  void cancel_zero_copy() override;
  SharedMemory* shared_memory() override { return host_ ? &*host_ : nullptr; }
  [[nodiscard]] bool share_memory(int rank, int other) const override;
  [[nodiscard]] bool is_remote(int rank) const override { return tcp_.is_remote(rank); }
  void send_notice(int rank, Bytes notice) override;
  [[nodiscard]] bool backed_up(int rank) const override { return control_.backed_up(rank); }
  [[nodiscard]] std::chrono::milliseconds delivery_time() const override;
  [[nodiscard]] std::vector<int> destinations() const override;
  [[nodiscard]] bool is_broken(const LinkWait& wait) const override;

  // For the loop.

  /// Null if the host's ranks share no memory, and once it is shut down.
  [[nodiscard]] HostMemory* host_memory() noexcept { return host_ ? &*host_ : nullptr; }
  [[nodiscard]] const Processors& processors() const noexcept { return processors_; }
  [[nodiscard]] Crowding crowding() const noexcept { return crowding_; }
  /// For the application's buffers. It is made on first use.
  std::pmr::memory_resource* heap();

  /// Arranges for a wake-up when one of `waits` is over: through the host's memory, or `interests`.
  void arm(std::span<const LinkWait> waits, Interests& interests);
  /// Whether all of `waits` are for ranks that last ran on other cores, and so need not this one.
  [[nodiscard]] bool waits_for_other_cores(std::span<const LinkWait> waits) const;
  /// Adds the listeners and control channels.
  void watch(Interests& interests);
  void service(std::span<const Descriptor* const> ready);
  /// Closes every link and channel, for good.
  void shut_down();
  /// For a process that is exiting: peers hear that it has left, and has not died.
  void say_goodbye() noexcept { control_.say_goodbye(); }

  /// Whether `watch` would now ask for more than it last did.
  [[nodiscard]] bool wants_watching() const noexcept {
    return control_.wants_watching() || tcp_.wants_watching();
  }
  /// Whether something has yet to be sent.
  [[nodiscard]] bool flushed() const { return control_.flushed(); }
  /// Whether the peers could still read all that was written, if this rank closed its links. The
  /// kernel drops what a closed socket has yet to send, as soon as anything arrives on it.
  [[nodiscard]] bool has_delivered() const { return flushed() && connections_.have_delivered(); }
  /// Whether `service` should be called now and then, even if no descriptor is ready.
  [[nodiscard]] bool needs_timer() const { return !flushed() || tcp_.busy(); }
  [[nodiscard]] bool lost_supervisor() const { return control_.lost_supervisor(); }

 private:
  std::unique_ptr<LinkWriter> offer_link(const LinkId& link);
  std::unique_ptr<LinkWriter> offer_tcp_link(const LinkId& link);
  void on_frame(int from, Channel::Frame& frame);
  void accept_offer(int from, Channel::Frame& frame);
  void on_connected(int peer, const AuthenticatedSocket& made);
  void on_dialing_failed(const Greeting& greeting, Dialer::Result result);
  void on_loss(int rank, Loss loss);
  void check_health();
  void announce_departures();
  Doorbell doorbell_of(int rank);
  void leave_host() noexcept;

  int rank_;
  std::vector<int> ranks_on_host_;
  Processors processors_;
  Crowding crowding_;
  Transport local_transport_;
  bool uses_boards_;
  std::size_t ring_bytes_;
  PipeSettings pipes_;
  bool encrypts_;
  std::chrono::milliseconds host_timeout_;
  Hooks hooks_;
  std::optional<HostMemory> host_;
  SharedHeap* heap_ = nullptr;
  TcpConnector tcp_;
  ControlPlane control_;
  std::map<LinkId, std::unique_ptr<LinkWriter>> writers_;
  std::map<LinkId, std::unique_ptr<LinkReader>> readers_;
  TcpConnections connections_;
  Clock::time_point next_health_check_;
  std::map<int, Clock::time_point> departing_;  // Until when each may still have data on its way.
  std::deque<GroupId> recently_released_;       // An offer may still be on its way for these.
};

}  // namespace uvcoll::detail
