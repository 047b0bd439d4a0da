#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <uvcoll/options.hpp>

#include "transport/network.hpp"
#include "transport/pipe_link.hpp"
#include "transport/port.hpp"
#include "transport/shm_ring.hpp"
#include "transport/switchboard.hpp"

namespace uvcoll::detail {

/// The network between the ranks of one host.
///
/// A link's writer makes it and sends the other end over their control channel, so it can start
/// writing at once, and ranks that never talk share nothing.
class HostNetwork final : public Network {
 public:
  using NoticeHandler = std::function<void(int from, Bytes notice)>;

  HostNetwork(Placement placement, const Options& options, NoticeHandler on_notice);
  HostNetwork(const HostNetwork&) = delete;
  HostNetwork& operator=(const HostNetwork&) = delete;

  Outlet& outlet(const LinkId& link) override;
  Inlet* inlet(const LinkId& link) override;
  void release(GroupId group) override;
  void take_back_loans() override;
  void tell(int rank, Bytes notice) override;
  [[nodiscard]] bool backed_up(int rank) const override { return switchboard_.backed_up(rank); }

  /// Arranges for a loop that sleeps on `interests` to wake when one of `waits` is over.
  void arm(std::span<const LinkWait> waits, Interests& interests);

  Switchboard& switchboard() noexcept { return switchboard_; }

 private:
  void on_frame(int from, Channel::Frame& frame);
  void accept_offer(int from, Channel::Frame& frame);
  Doorbell doorbell_of(int rank);

  std::size_t ring_bytes_;  // Zero to use pipes.
  PipeSettings pipes_;
  NoticeHandler on_notice_;
  Switchboard switchboard_;
  std::map<LinkId, std::unique_ptr<OutletPort>> outlets_;
  std::map<LinkId, std::unique_ptr<InletPort>> inlets_;
  std::deque<GroupId> recently_released_;  // An offer may still be on its way for these.
};

}  // namespace uvcoll::detail
