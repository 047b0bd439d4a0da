#include "transport/host_network.hpp"

#include <algorithm>
#include <bit>
#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "transport/shm_link.hpp"

namespace uvcoll::detail {

namespace {

constexpr std::size_t released_groups_kept = 1024;

struct Offer {
  GroupId group;
  std::uint64_t lane;
};

/// An equal share of `budget`, as a power of two that is worth having.
std::size_t share_of(std::size_t budget, std::size_t links, std::size_t most) {
  return std::clamp(std::bit_floor(budget / std::max<std::size_t>(links, 1)), 64 * KiB, most);
}

std::size_t ring_bytes(const Options& options, int world) {
  const bool shares_memory =
      options.transport == Transport::shm ||
      (options.transport == Transport::automatic && options.mode == Mode::concurrent);
  return shares_memory ? share_of(4 * MiB, static_cast<std::size_t>(world - 1), 512 * KiB) : 0;
}

PipeSettings pipe_settings(const Options& options, int world) {
  // An ordinary user has 64 MiB for all pipes together, so a job keeps to half of that.
  const auto ranks = static_cast<std::size_t>(world);
  const bool given = options.pipe_bytes != 0;
  return {given ? options.pipe_bytes : share_of(32 * MiB, ranks * (ranks - 1), 1 * MiB), given,
          options.zero_copy && options.mode == Mode::concurrent};
}

template <class Ports>
void erase_group(Ports& ports, GroupId group) {
  auto port = ports.lower_bound({group, Lane::collectives, 0});
  while (port != ports.end() && port->first.group == group) port = ports.erase(port);
}

}  // namespace

HostNetwork::HostNetwork(Placement placement, const Options& options, NoticeHandler on_notice)
    : ring_bytes_(ring_bytes(options, placement.world)),
      pipes_(pipe_settings(options, placement.world)),
      on_notice_(std::move(on_notice)),
      switchboard_(std::move(placement),
                   [this](int from, Channel::Frame& frame) { on_frame(from, frame); }) {}

Outlet& HostNetwork::outlet(const LinkId& link) {
  if (const auto known = outlets_.find(link); known != outlets_.end()) return *known->second;

  std::optional<NewLink> made;
  if (ring_bytes_ != 0) made = open_shm_link(ring_bytes_, doorbell_of(link.peer));
  const FrameKind kind = made ? FrameKind::shm_offer : FrameKind::pipe_offer;
  if (!made) made = open_pipe_link(pipes_);

  const Offer offer{link.group, static_cast<std::uint64_t>(link.lane)};
  switchboard_.send(link.peer, kind, bytes_of(offer), std::move(made->for_reader));
  return *outlets_.emplace(link, std::move(made->outlet)).first->second;
}

Inlet* HostNetwork::inlet(const LinkId& link) {
  const auto known = inlets_.find(link);
  return known == inlets_.end() ? nullptr : known->second.get();
}

void HostNetwork::release(GroupId group) {
  erase_group(outlets_, group);
  erase_group(inlets_, group);
  if (recently_released_.size() == released_groups_kept) recently_released_.pop_front();
  recently_released_.push_back(group);
}

void HostNetwork::take_back_loans() {
  for (const auto& [link, outlet] : outlets_) outlet->take_back_loans();
}

void HostNetwork::tell(int rank, Bytes notice) {
  switchboard_.send(rank, FrameKind::notice, notice);
}

void HostNetwork::arm(std::span<const LinkWait> waits, Interests& interests) {
  // A link that has not come yet needs nothing: its offer will wake the loop.
  for (const LinkWait& wait : waits) {
    if (wait.what == Wait::For::data) {
      if (const auto port = inlets_.find(wait.link); port != inlets_.end()) {
        port->second->arm(interests);
      }
    } else if (const auto port = outlets_.find(wait.link); port != outlets_.end()) {
      port->second->arm(wait.what, interests);
    }
  }
}

void HostNetwork::on_frame(int from, Channel::Frame& frame) {
  switch (static_cast<FrameKind>(frame.kind)) {
    case FrameKind::doorbell: return;  // Waking the loop was all that it was for.
    case FrameKind::notice: on_notice_(from, frame.payload); return;
    case FrameKind::pipe_offer:
    case FrameKind::shm_offer: accept_offer(from, frame); return;
    case FrameKind::hello: break;
  }
  Reader::require(false);
}

void HostNetwork::accept_offer(int from, Channel::Frame& frame) {
  const auto offer = load<Offer>(Reader(frame.payload).take(sizeof(Offer)).data());
  Reader::require(from != supervisor && offer.lane <= static_cast<std::uint64_t>(Lane::messages));
  if (std::ranges::find(recently_released_, offer.group) != recently_released_.end()) return;

  const LinkId link{offer.group, static_cast<Lane>(offer.lane), from};
  Reader::require(!inlets_.contains(link));
  inlets_.emplace(link, static_cast<FrameKind>(frame.kind) == FrameKind::shm_offer
                            ? join_shm_link(frame.descriptors, doorbell_of(from))
                            : join_pipe_link(std::move(frame.descriptors)));
}

Doorbell HostNetwork::doorbell_of(int rank) {
  return [this, rank] { switchboard_.send(rank, FrameKind::doorbell, {}); };
}

}  // namespace uvcoll::detail
