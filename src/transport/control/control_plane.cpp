#include "transport/control/control_plane.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

/// Clients that stay silent are dropped, oldest first, once there are this many beyond the world.
constexpr std::size_t spare_channels = 16;
/// Few enough that a stopped rank's socket never fills, which TCP would take for a dead host.
constexpr int most_unanswered = 32;
constexpr std::size_t small_job = 16;

bool is_kind(const Channel::Frame& frame, FrameKind kind) {
  return frame.kind == static_cast<std::uint8_t>(kind);
}

/// With no descriptor to spare, `accept` fails even if nobody is there.
bool has_client(const Descriptor& listener) {
  pollfd client{listener.get(), POLLIN, 0};
  return ::poll(&client, 1, 0) != 0;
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
  if (supervised_ || routes_.size() <= small_job) return;
  relay_.emplace(
      job_, rank_, world(),
      Relay::Hooks{std::bind_front(&ControlPlane::reach_of, this),
                   [this](int rank, Bytes parcels) { send(rank, FrameKind::parcels, parcels); },
                   [this](int rank) { said_to_have_left_.push_back(rank); }, hooks_.dial_remote});
  refill_reserve();
}

void ControlPlane::send(int rank, FrameKind kind, Bytes payload,
                        std::vector<SharedDescriptor> descriptors) {
  if (rank == Network::supervisor) {
    if (supervisor_) send_on(*supervisor_, kind, payload);
    return;
  }
  if (kind == FrameKind::notice && send_by_others(rank, payload)) return;
  if (PeerChannel* peer = channel_to(rank)) {
    if (kind == FrameKind::notice) ++route_to(rank).unanswered;
    send_on(peer->channel, kind, payload, std::move(descriptors));
  }
}

bool ControlPlane::send_by_others(int rank, Bytes notice) {
  if (reach_of(rank) != Relay::Reach::no_channel || (!supervisor_ && !relay_)) return false;
  Parcel parcel{rank_, rank, {notice.begin(), notice.end()}};
  if (supervisor_) {
    // The supervisor drops nothing, so it is for the sender to hold back.
    ++route_to(rank).unanswered;
    Encoded frame;
    append_parcel(frame, parcel);
    send_on(*supervisor_, FrameKind::parcels, frame);
  } else if (relay_) {
    relay_->send(std::move(parcel));
    wants_watching_ = true;
  }
  return true;
}

Relay::Reach ControlPlane::reach_of(int rank) {
  const Route& route = route_to(rank);
  if (route.gone) return route.lost ? Relay::Reach::lost : Relay::Reach::left;
  return route.peer != nullptr ? Relay::Reach::channel : Relay::Reach::no_channel;
}

void ControlPlane::send_on(Channel& channel, FrameKind kind, Bytes payload,
                           std::vector<SharedDescriptor> descriptors) {
  channel.send(static_cast<std::uint8_t>(kind), payload, std::move(descriptors));
  wants_watching_ = wants_watching_ || !channel.flushed();
}

void ControlPlane::flood_notice(Bytes notice) {
  for (const int relative : relatives_of(rank_, world())) channel_to(relative);
  for (int rank = 0; routes_.size() <= small_job && rank != std::ssize(routes_); ++rank) {
    if (rank != rank_) channel_to(rank);
  }
  for (const auto& peer : peers_) {
    if (peer->rank) send_on(peer->channel, FrameKind::notice, notice);
  }
  if (relay_ && is_failure(notice)) {
    relay_->spread(notice);
    wants_watching_ = true;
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
  if (connection.socket) peer.channel.attach({share(std::move(connection.socket))});
}

/// A courier may be dialing the same rank. The two connections are alike, so the channel has the
/// first.
ControlPlane::PeerChannel* ControlPlane::dialing(int rank) {
  PeerChannel* peer = route_to(rank).peer;
  return peer != nullptr && peer->channel.socket() == nullptr && !peer->dropped ? peer : nullptr;
}

void ControlPlane::attach(int rank, Socket socket) {
  if (PeerChannel* peer = dialing(rank)) {
    peer->channel.attach(std::move(socket));
  } else if (relay_) {
    relay_->courier().attach(rank, std::move(socket));
  }
}

void ControlPlane::give_up(int rank, Loss loss) {
  if (PeerChannel* peer = dialing(rank)) {
    peer->dropped = true;
    peer->loss = loss;
  } else if (relay_) {
    relay_->courier().give_up(rank, loss == Loss::left);
  }
}

void ControlPlane::add_accepted(Socket socket) {
  peers_.push_back(std::make_unique<PeerChannel>(PeerChannel{Channel(std::move(socket))}));
}

bool ControlPlane::backed_up(int rank) const {
  const Route& route = routes_[static_cast<std::size_t>(rank)];
  return route.unanswered >= most_unanswered;
}

bool ControlPlane::flushed() const {
  const auto is_flushed = [](const auto& peer) { return peer->channel.flushed(); };
  return (!supervisor_ || supervisor_->flushed()) && (!relay_ || !relay_->busy()) &&
         std::ranges::all_of(peers_, is_flushed);
}

void ControlPlane::watch(Interests& interests) {
  if (listener_ && !waits_for_reserve()) interests.push_back({listener_});
  if (supervisor_) supervisor_->watch(interests);
  for (const auto& peer : peers_) peer->channel.watch(interests);
  wants_watching_ = false;
}

void ControlPlane::service(std::span<const Descriptor* const> ready) {
  ready_.assign(ready);
  refill_reserve();
  if (listener_ && ready_.contains(listener_.get())) accept_clients();
  // NOLINTNEXTLINE(modernize-loop-convert): a hook may add channels.
  for (std::size_t i = 0; i != peers_.size(); ++i) {
    PeerChannel& peer = *peers_[i];
    if (peer.redials) connect(peer);
    peer.channel.flush();
    if (!peer.rank || ready_.contains(peer.channel.socket())) read(peer);
  }
  if (supervisor_) {
    supervisor_->flush();
    if (ready_.contains(supervisor_->socket())) read_supervisor();
  }
  report_departures();
  remove_finished_channels();
  if (relay_) relay_->service();
}

void ControlPlane::check_health(std::chrono::milliseconds host_timeout) {
  for (const auto& peer : peers_) peer->channel.check_health(host_timeout);
}

void ControlPlane::add_destinations(std::set<int>& ranks) const {
  for (const auto& peer : peers_) {
    const Descriptor* socket = peer->channel.socket();
    if (peer->rank && socket != nullptr && is_retransmitting(*socket)) ranks.insert(*peer->rank);
  }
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
  relay_.reset();
  reserve_ = {};
  supervisor_.reset();
  listener_.reset();
}

void ControlPlane::accept_clients() {
  while (listener_ && has_client(*listener_)) {
    Descriptor socket = accept_client();
    if (!socket) break;
    add_accepted({share(std::move(socket))});
    // Couriers are seen off one by one, however many have queued up.
    PeerChannel* const client = peers_.back().get();
    read(*client);
    if (!client->rank && client->channel.ended()) {
      std::erase_if(peers_, [client](const auto& peer) { return peer.get() == client; });
    }
    refill_reserve();
  }
}

/// Only its hello shows whether a client is a courier, for whom the job must not fail.
Descriptor ControlPlane::accept_client() {
  if (waits_for_reserve()) return {};
  try {
    return accept_connection(*listener_);
  } catch (const Error&) {
    if (!reserve_) throw;
    reserve_ = {};
    return accept_connection(*listener_);
  }
}

void ControlPlane::refill_reserve() {
  if (relay_ && !reserve_) reserve_ = Descriptor::open(::open, "/", O_PATH | O_CLOEXEC);
}

/// Whether a client has the reserve's place, and may yet give it back.
bool ControlPlane::waits_for_reserve() const {
  return relay_ && !reserve_ &&
         std::ranges::any_of(peers_, [](const auto& peer) { return !peer->rank; });
}

void ControlPlane::read(PeerChannel& peer) {
  if (!peer.rank && !peer.courier) identify(peer);
  if (peer.courier) {
    while (auto frame = peer.channel.receive()) take_parcels(frame->payload);
  }
  if (!peer.rank) return;
  const int rank = *peer.rank;
  while (auto frame = peer.channel.receive()) {
    peer.heard = true;
    route_to(rank).unanswered = 0;
    if (is_kind(*frame, FrameKind::goodbye)) {
      peer.loss = Loss::left;
    } else if (is_kind(*frame, FrameKind::notice)) {
      deliver(rank, frame->payload);
    } else if (relay_ && is_kind(*frame, FrameKind::parcels)) {
      send_on(peer.channel, FrameKind::receipt, {});
      take_parcels(frame->payload);
    } else if (relay_ && is_kind(*frame, FrameKind::receipt)) {
      relay_->on_receipt(rank);
    } else {
      hooks_.on_frame(rank, *frame);
    }
  }
}

void ControlPlane::identify(PeerChannel& peer) {
  try {
    const std::optional<Channel::Frame> frame = peer.channel.receive();
    if (!frame) return;
    const bool courier = relay_ && is_kind(*frame, FrameKind::courier_hello);
    Reader::require((courier || is_kind(*frame, FrameKind::hello)) &&
                    frame->payload.size() == sizeof(Hello));
    const auto hello = load<Hello>(frame->payload.data());
    Reader::require(hello.job == job_ && hello.rank < routes_.size());
    peer.courier = courier;
    if (courier) return;
    peer.rank = static_cast<int>(hello.rank);
    Route& route = routes_[hello.rank];
    if (route.peer == nullptr && !route.gone) route.peer = &peer;
  } catch (const ConnectionError&) {
    throw;
  } catch (const Error&) {
    peer.dropped = true;  // Not one of ours, and no reason to fail the job.
  }
}

void ControlPlane::read_supervisor() {
  while (auto frame = supervisor_ ? supervisor_->receive() : std::nullopt) {
    if (!is_kind(*frame, FrameKind::parcels)) {
      take_in_everything();
      hooks_.on_frame(Network::supervisor, *frame);
      continue;
    }
    const std::vector<Parcel> parcels = parcels_in(frame->payload, world());
    if (!parcels.empty() && parcels[0].from == Network::supervisor) take_in_everything();
    for (const Parcel& parcel : parcels) deliver(parcel.from, parcel.notice);
  }
}

/// Before hearing that a rank has left, take in whatever it sent.
void ControlPlane::take_in_everything() {
  accept_clients();
  // NOLINTNEXTLINE(modernize-loop-convert): a hook may add channels.
  for (std::size_t i = 0; i != peers_.size(); ++i) read(*peers_[i]);
}

void ControlPlane::take_parcels(Bytes frame) {
  for (Parcel& parcel : parcels_in(frame, world())) {
    Reader::require(parcel.from != Network::supervisor);
    if (parcel.to == rank_ && !parcel.notice.empty()) {
      deliver(parcel.from, parcel.notice);
    } else if (relay_) {
      relay_->take(std::move(parcel));
    }
  }
}

void ControlPlane::deliver(int from, Bytes notice) {
  if (from != Network::supervisor) route_to(from).unanswered = 0;
  if (relay_ && is_failure(notice)) relay_->note_failed(from);
  Channel::Frame frame{static_cast<std::uint8_t>(FrameKind::notice), notice, {}};
  hooks_.on_frame(from, frame);
}

void ControlPlane::report_departures() {
  if (said_to_have_left_.empty()) return;
  const std::vector<int> ranks = std::exchange(said_to_have_left_, {});
  take_in_everything();
  for (const int rank : ranks) {
    if (reach_of(rank) != Relay::Reach::no_channel) continue;  // A channel knows better.
    route_to(rank).gone = true;
    hooks_.on_loss(rank, Loss::left);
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
    if (route.peer == peer.get()) route = {nullptr, true, route.lost};
    const Loss unannounced = peer->heard ? Loss::died : Loss::left;
    const Loss loss = peer->loss.value_or(peer->channel.cut_off() ? Loss::cut_off : unannounced);
    route.lost = route.lost || loss != Loss::left;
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
