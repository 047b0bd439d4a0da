#include "transport/control/control_plane.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <utility>
#include <uvcoll/detail/codec.hpp>

namespace uvcoll::detail {
namespace {

/// Clients that stay silent are dropped, oldest first, once there are this many beyond the world.
constexpr std::size_t spare_channels = 16;
/// Few enough that a stopped rank's socket never fills, which TCP would take for a dead host.
constexpr int most_unanswered = 32;
constexpr std::size_t small_job = 16;

struct Hello {
  JobId job;
  std::uint64_t rank;
};

bool is_kind(const Channel::Frame& frame, FrameKind kind) {
  return frame.kind == static_cast<std::uint8_t>(kind);
}

}  // namespace

ControlPlane::ControlPlane(RankSetup& setup, Hooks hooks)
    : job_(setup.job),
      rank_(setup.rank),
      hooks_(std::move(hooks)),
      supervised_(setup.supervisor),
      routes_(static_cast<std::size_t>(setup.world)) {
  if (setup.listener) listener_ = share(std::move(setup.listener));
  if (supervised_) supervisor_.emplace(share(std::move(setup.supervisor)));
}

void ControlPlane::send(int rank, FrameKind kind, Bytes payload,
                        std::vector<SharedDescriptor> descriptors) {
  if (rank == Network::supervisor) {
    if (supervisor_) send_on(*supervisor_, kind, payload);
  } else if (PeerChannel* peer = channel_to(rank)) {
    if (kind == FrameKind::notice) ++route_to(rank).unanswered;
    send_on(peer->channel, kind, payload, std::move(descriptors));
  }
}

void ControlPlane::send_on(Channel& channel, FrameKind kind, Bytes payload,
                           std::vector<SharedDescriptor> descriptors) {
  channel.send(static_cast<std::uint8_t>(kind), payload, std::move(descriptors));
  wants_watching_ = wants_watching_ || !channel.flushed();
}

void ControlPlane::flood_notice(Bytes notice) {
  for (const int relative : {(rank_ - 1) / 2, (2 * rank_) + 1, (2 * rank_) + 2}) {
    if (relative != rank_ && relative < std::ssize(routes_)) channel_to(relative);
  }
  for (int rank = 0; routes_.size() <= small_job && rank != std::ssize(routes_); ++rank) {
    if (rank != rank_) channel_to(rank);
  }
  for (const auto& peer : peers_) {
    if (peer->rank) send_on(peer->channel, FrameKind::notice, notice);
  }
}

ControlPlane::PeerChannel* ControlPlane::channel_to(int rank) {
  Route& route = route_to(rank);
  if (route.peer == nullptr && !route.gone) {
    route.peer =
        peers_.emplace_back(std::make_unique<PeerChannel>(PeerChannel{Channel(), rank})).get();
    send_on(route.peer->channel, FrameKind::hello,
            bytes_of(Hello{job_, static_cast<std::uint64_t>(rank_)}));
    if (!hooks_.dial_remote(rank)) connect(*route.peer);
  }
  return route.peer;
}

void ControlPlane::connect(PeerChannel& peer) const {
  // A child that was forked in the middle of a call must not speak for its parent.
  if (forks_ != fork_count()) return;
  Connection connection = connect_to(job_, *peer.rank);
  peer.redials = connection.try_again;
  peer.dropped = !connection.socket && !connection.try_again;
  if (connection.socket) peer.channel.attach(share(std::move(connection.socket)));
}

void ControlPlane::attach(int rank, SharedDescriptor socket) {
  if (PeerChannel* peer = route_to(rank).peer) peer->channel.attach(std::move(socket));
}

void ControlPlane::give_up(int rank, Loss loss) {
  if (PeerChannel* peer = route_to(rank).peer) {
    peer->dropped = true;
    peer->loss = loss;
  }
}

void ControlPlane::add_accepted(SharedDescriptor socket) {
  peers_.push_back(std::make_unique<PeerChannel>(PeerChannel{Channel(std::move(socket))}));
}

bool ControlPlane::backed_up(int rank) const {
  const Route& route = routes_[static_cast<std::size_t>(rank)];
  return route.unanswered >= most_unanswered;
}

bool ControlPlane::flushed() const {
  const auto is_flushed = [](const auto& peer) { return peer->channel.flushed(); };
  return (!supervisor_ || supervisor_->flushed()) && std::ranges::all_of(peers_, is_flushed);
}

void ControlPlane::watch(Interests& interests) {
  if (listener_) interests.push_back({listener_});
  if (supervisor_) supervisor_->watch(interests);
  for (const auto& peer : peers_) peer->channel.watch(interests);
  wants_watching_ = false;
}

void ControlPlane::service(std::span<const Descriptor* const> ready) {
  const auto is_ready = [&](const Descriptor* socket) { return is_among(ready, socket); };
  // Before hearing that a rank has left, take in whatever it sent.
  const bool supervisor_speaks = supervisor_ && is_ready(supervisor_->socket());
  if (listener_ && (supervisor_speaks || is_ready(listener_.get()))) {
    while (Descriptor socket = accept_connection(*listener_))
      add_accepted(share(std::move(socket)));
  }
  // NOLINTNEXTLINE(modernize-loop-convert): a hook may add channels.
  for (std::size_t i = 0; i != peers_.size(); ++i) {
    PeerChannel& peer = *peers_[i];
    if (peer.redials) connect(peer);
    peer.channel.flush();
    if (supervisor_speaks || !peer.rank || is_ready(peer.channel.socket())) read(peer);
  }
  if (supervisor_) supervisor_->flush();
  if (supervisor_speaks) {
    while (auto frame = supervisor_->receive()) hooks_.on_frame(Network::supervisor, *frame);
  }
  remove_finished_channels();
}

void ControlPlane::say_goodbye() noexcept {
  said_goodbye_ = true;
  const auto goodbye = static_cast<std::uint8_t>(FrameKind::goodbye);
  if (listener_) ::shutdown(listener_->get(), SHUT_RDWR);
  if (supervisor_) supervisor_->end_with(goodbye);
  for (const auto& peer : peers_) {
    if (peer) peer->channel.end_with(goodbye);
  }
}

void ControlPlane::shut_down() {
  say_goodbye();
  std::ranges::fill(routes_, Route{nullptr, true});
  peers_.clear();
  supervisor_.reset();
  listener_.reset();
}

void ControlPlane::read(PeerChannel& peer) {
  if (!peer.rank) identify(peer);
  if (!peer.rank) return;
  while (auto frame = peer.channel.receive()) {
    peer.heard = true;
    route_to(*peer.rank).unanswered = 0;
    if (is_kind(*frame, FrameKind::goodbye)) {
      peer.loss = Loss::left;
    } else {
      hooks_.on_frame(*peer.rank, *frame);
    }
  }
}

void ControlPlane::identify(PeerChannel& peer) {
  try {
    const std::optional<Channel::Frame> frame = peer.channel.receive();
    if (!frame) return;
    Reader::require(is_kind(*frame, FrameKind::hello) && frame->payload.size() == sizeof(Hello));
    const auto hello = load<Hello>(frame->payload.data());
    Reader::require(hello.job == job_ && hello.rank < routes_.size());
    peer.rank = static_cast<int>(hello.rank);
    Route& route = routes_[hello.rank];
    if (route.peer == nullptr && !route.gone) route.peer = &peer;
  } catch (const Error&) {
    peer.dropped = true;  // Not one of ours, and no reason to fail the job.
  }
}

void ControlPlane::remove_finished_channels() {
  auto strangers = static_cast<std::size_t>(
      std::ranges::count_if(peers_, [](const auto& peer) { return !peer->rank; }));
  std::vector<std::pair<int, Loss>> losses;
  for (const auto& peer : peers_) {
    const bool crowds_out = !peer->rank && strangers-- > routes_.size() + spare_channels;
    peer->dropped = peer->dropped || peer->channel.ended() || crowds_out;
    if (!peer->dropped || !peer->rank) continue;
    Route& route = route_to(*peer->rank);
    if (route.peer == peer.get()) route = {nullptr, true};
    const Loss unannounced = peer->heard ? Loss::died : Loss::left;
    const Loss loss = peer->loss.value_or(peer->channel.cut_off() ? Loss::cut_off : unannounced);
    // Of two channels that crossed, only the one that the rank has used can tell why it is gone.
    const auto knows_better = [&](const auto& other) {
      return other->rank == peer->rank && other->heard && !peer->heard;
    };
    if (loss != Loss::left || std::ranges::none_of(peers_, knows_better)) {
      losses.emplace_back(*peer->rank, loss);
    }
  }
  std::erase_if(peers_, [](const auto& peer) { return peer->dropped; });
  for (const auto& [rank, loss] : losses) hooks_.on_loss(rank, loss);
}

}  // namespace uvcoll::detail
