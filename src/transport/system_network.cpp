#include "transport/system_network.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>
#include <uvcoll/detail/codec.hpp>

#include "transport/shm/shm_link.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t released_groups_kept = 1024;
constexpr auto check_health_every = 200ms;

struct Offer {
  GroupId group = 0;
  std::uint32_t lane = 0;
  // For TCP: whether the reader is to dial, and where.
  std::uint16_t asks_to_dial = 0;
  std::uint16_t port = 0;
  IpAddress address{};
};

Offer offer_for(const LinkId& link) { return {link.group, static_cast<std::uint32_t>(link.lane)}; }

Greeting::Purpose purpose_of(Lane lane) {
  return lane == Lane::messages ? Greeting::Purpose::messages : Greeting::Purpose::collectives;
}

LinkId link_of(const Greeting& greeting, int peer) {
  const bool messages = greeting.purpose == Greeting::Purpose::messages;
  return {greeting.group, messages ? Lane::messages : Lane::collectives, peer};
}

/// An equal share of `budget`, as a power of two that is worth having.
std::size_t share_of(std::size_t budget, std::size_t links, std::size_t most) {
  return std::clamp(std::bit_floor(budget / std::max<std::size_t>(links, 1)), 64 * KiB, most);
}

/// The other modes are there to show what pipes do.
Transport local_transport(const Options& options) {
  if (options.transport != Transport::automatic) return options.transport;
  return options.mode == Mode::concurrent ? Transport::shm : Transport::pipe;
}

std::vector<int> ranks_on_host_of(const RankSetup& setup) {
  const auto host_of = [&](int rank) {
    return setup.directory.empty() ? 0 : setup.directory[static_cast<std::size_t>(rank)].host;
  };
  std::vector<int> ranks;
  for (int rank = 0; rank != setup.world; ++rank) {
    if (host_of(rank) == host_of(setup.rank)) ranks.push_back(rank);
  }
  return ranks;
}

Processors processors_for(const RankSetup& setup) {
  if (setup.world == 1) return {};  // It waits for nobody.
  return setup.processors ? *setup.processors : Processors::look_up();
}

PipeSettings pipe_settings(const Options& options, std::size_t ranks) {
  // An ordinary user has 64 MiB for all pipes together, so a job keeps to half of that.
  const bool given = options.pipe_bytes != 0;
  return {given ? options.pipe_bytes : share_of(32 * MiB, ranks * (ranks - 1), 1 * MiB), given,
          options.zero_copy && options.mode == Mode::concurrent};
}

}  // namespace

SystemNetwork::SystemNetwork(RankSetup setup, const Options& options, Hooks hooks)
    : rank_(setup.rank),
      ranks_on_host_(ranks_on_host_of(setup)),
      processors_(processors_for(setup)),
      crowding_(Crowding::of(processors_, ranks_on_host_.size())),
      local_transport_(local_transport(options)),
      uses_boards_(local_transport_ == Transport::shm && options.mode == Mode::concurrent),
      ring_bytes_(share_of(4 * MiB, ranks_on_host_.size() - 1, 512 * KiB)),
      pipes_(pipe_settings(options, ranks_on_host_.size())),
      encrypts_(options.encrypt),
      host_timeout_(options.host_timeout),
      hooks_(std::move(hooks)),
      tcp_(setup, options,
           {std::bind_front(&SystemNetwork::on_connected, this),
            std::bind_front(&SystemNetwork::on_dialing_failed, this)}),
      control_(setup, {std::bind_front(&SystemNetwork::on_frame, this),
                       std::bind_front(&SystemNetwork::on_loss, this), [this](int rank) {
                         const bool remote = tcp_.is_remote(rank);
                         if (remote) tcp_.dial(rank, Greeting::Purpose::control, 0);
                         return remote;
                       }}) {
  if (!setup.host_memory) return;
  host_.emplace(std::move(setup.host_memory), ranks_on_host_, rank_, crowding_.ranks_per_core > 1);
}

// The host's memory.

bool SystemNetwork::share_memory(int rank, int other) const {
  if (!uses_boards_) return false;
  if (!tcp_.spans_hosts()) return host_.has_value();
  const PeerAddress& address = tcp_.address_of(rank);
  return address.shares_memory && address.host == tcp_.address_of(other).host;
}

std::pmr::memory_resource* SystemNetwork::heap() {
  if (heap_ == nullptr) heap_ = SharedHeap::create(host_ && uses_boards_ ? host_->file() : nullptr);
  return heap_;
}

void SystemNetwork::leave_host() noexcept {
  if (heap_ != nullptr) heap_->detach();
  host_.reset();
}

// Links.

StreamWriter& SystemNetwork::writer(const LinkId& link) {
  if (const auto known = writers_.find(link); known != writers_.end()) return *known->second;
  return *writers_.emplace(link, offer_link(link)).first->second;
}

std::unique_ptr<LinkWriter> SystemNetwork::offer_link(const LinkId& link) {
  std::optional<NewLink> made;
  switch (tcp_.is_remote(link.peer) ? Transport::tcp : local_transport_) {
    case Transport::tcp: return offer_tcp_link(link);
    case Transport::automatic:
    case Transport::shm:
      if (host_) made = open_shm_link(ring_bytes_, doorbell_of(link.peer));
      break;
    case Transport::pipe: break;
  }
  const FrameKind kind = made ? FrameKind::shm_offer : FrameKind::pipe_offer;
  if (!made) made = open_pipe_link(pipes_);  // Also where shared memory is refused.
  control_.send(link.peer, kind, bytes_of(offer_for(link)), std::move(made->for_reader));
  return std::move(made->writer);
}

std::unique_ptr<LinkWriter> SystemNetwork::offer_tcp_link(const LinkId& link) {
  const auto& connection = connections_.of(link);
  Offer offer = offer_for(link);
  if (!connection->socket.descriptor && !connection->dialing) {
    connection->asked_to_dial = true;
    const auto [address, port] = tcp_.endpoint_for(link.peer);
    offer = {offer.group, offer.lane, 1, port, address};
  }
  control_.send(link.peer, FrameKind::tcp_offer, bytes_of(offer));
  return tcp_writer(connection);
}

void SystemNetwork::accept_offer(int from, Channel::Frame& frame) {
  const auto offer = load<Offer>(Reader(frame.payload).take(sizeof(Offer)).data());
  Reader::require(from != supervisor && offer.lane <= static_cast<std::uint32_t>(Lane::messages));
  if (std::ranges::find(recently_released_, offer.group) != recently_released_.end()) return;
  const LinkId link{offer.group, static_cast<Lane>(offer.lane), from};
  Reader::require(!readers_.contains(link));

  const auto kind = static_cast<FrameKind>(frame.kind);
  if (kind != FrameKind::tcp_offer) {
    Reader::require(kind == FrameKind::pipe_offer || (host_ && !is_remote(from)));
    readers_.emplace(link, kind == FrameKind::shm_offer
                               ? join_shm_link(frame.descriptors, doorbell_of(from))
                               : join_pipe_link(std::move(frame.descriptors)));
    return;
  }
  const auto& connection = connections_.of(link);
  // If two such requests cross, the lower rank dials.
  if (offer.asks_to_dial != 0 && (!connection->asked_to_dial || rank_ < from)) {
    Reader::require(tcp_.is_remote(from) || offer.address.is_loopback());
    connection->dialing = true;
    tcp_.dial(from, purpose_of(link.lane), link.group, {offer.address, offer.port});
  }
  readers_.emplace(link, tcp_reader(connection));
}

StreamReader* SystemNetwork::reader(const LinkId& link) {
  const auto known = readers_.find(link);
  return known == readers_.end() ? nullptr : known->second.get();
}

void SystemNetwork::release(GroupId group) {
  erase_group(writers_, group);
  erase_group(readers_, group);
  connections_.release(group);
  if (recently_released_.size() == released_groups_kept) recently_released_.pop_front();
  recently_released_.push_back(group);
}

void SystemNetwork::cancel_zero_copy() {
  if (host_) host_->withdraw();
  for (const auto& [link, writer] : writers_) writer->cancel_zero_copy();
}

void SystemNetwork::arm(std::span<const LinkWait> waits, Interests& interests) {
  // A link that has not come yet needs nothing: its offer or its connection will wake the loop.
  const LinkWait* last = nullptr;
  for (const LinkWait& wait : waits) {
    // Groups share links, so a thousand waits may be one.
    if (last != nullptr && last->link == wait.link && last->what == wait.what) continue;
    last = &wait;
    if (wait.what == WaitFor::data) {
      if (const auto end = readers_.find(wait.link); end != readers_.end()) {
        end->second->arm(interests);
      }
    } else if (const auto end = writers_.find(wait.link); end != writers_.end()) {
      end->second->arm(wait.what, interests);
    }
  }
}

bool SystemNetwork::waits_for_other_cores(std::span<const LinkWait> waits) const {
  return std::ranges::all_of(waits, [this](const LinkWait& wait) {
    return share_memory(rank_, wait.link.peer) && host_ && host_->runs_elsewhere(wait.link.peer);
  });
}

std::chrono::milliseconds SystemNetwork::delivery_time() const {
  // Room for a few retransmissions.
  return local_transport_ == Transport::tcp || tcp_.spans_hosts() ? 2s : 0s;
}

std::vector<int> SystemNetwork::destinations() const {
  std::set<int> ranks = connections_.destinations();
  if (tcp_.spans_hosts()) control_.add_destinations(ranks);
  return {ranks.begin(), ranks.end()};
}

bool SystemNetwork::is_broken(const LinkWait& wait) const {
  const TcpConnection* connection = connections_.find(wait.link);
  return connection != nullptr &&
         (wait.what == WaitFor::data ? connection->ended : connection->blocked);
}

Doorbell SystemNetwork::doorbell_of(int rank) {
  return [this, rank] { host_->wake(rank); };
}

// Control.

void SystemNetwork::send_notice(int rank, Bytes notice) {
  if (rank == supervisor && !control_.supervised()) {
    control_.flood_notice(notice);
    return;
  }
  control_.send(rank, FrameKind::notice, notice);
  // A rank that misses bytes stalls, and so asks a question or is asked one.
  if (const Encoded tallies = encrypts_ ? connections_.tallies_for(rank) : Encoded();
      !tallies.empty()) {
    control_.send(rank, FrameKind::tallies, tallies);
  }
}

void SystemNetwork::watch(Interests& interests) {
  control_.watch(interests);
  tcp_.watch(interests);
  if (host_) interests.push_back({host_->doorbell()});
}

void SystemNetwork::service(std::span<const Descriptor* const> ready) {
  if (host_ && is_among(ready, host_->doorbell().get())) host_->answer_doorbell();
  if (tcp_.spans_hosts() || !connections_.empty()) check_health();
  tcp_.service();
  control_.service(ready);
  if (tcp_.wants_watching()) tcp_.service();  // Dials what offers have just asked for.
}

void SystemNetwork::check_health() {
  if (Clock::now() < next_health_check_) return;
  next_health_check_ = Clock::now() + check_health_every;
  if (tcp_.spans_hosts()) control_.check_health(host_timeout_);
  if (encrypts_) connections_.check_for_loss(host_timeout_);
  announce_departures();
}

/// A goodbye may overtake data that has to be sent again, and whoever waits for that must go on.
void SystemNetwork::announce_departures() {
  std::erase_if(departing_, [this](const auto& entry) {
    const auto [rank, due] = entry;
    if (is_remote(rank) && Clock::now() < due && connections_.may_bring_more_from(rank))
      return false;
    hooks_.on_departure(rank);
    return true;
  });
}

void SystemNetwork::shut_down() {
  control_.shut_down();
  tcp_.shut_down();
  writers_.clear();
  readers_.clear();
  connections_.clear();
  leave_host();
}

void SystemNetwork::on_frame(int from, Channel::Frame& frame) {
  switch (static_cast<FrameKind>(frame.kind)) {
    case FrameKind::notice: hooks_.on_notice(from, frame.payload); return;
    case FrameKind::pipe_offer:
    case FrameKind::shm_offer:
    case FrameKind::tcp_offer: accept_offer(from, frame); return;
    case FrameKind::tallies: connections_.take_tallies(from, frame.payload); return;
    default: Reader::require(false);
  }
}

void SystemNetwork::on_connected(int peer, const AuthenticatedSocket& made) {
  if (made.greeting.purpose != Greeting::Purpose::control) {
    TcpConnection* connection = connections_.find(link_of(made.greeting, peer));
    if (connection != nullptr && !connection->socket.descriptor) connection->socket = made.socket;
  } else if (made.greeting.from == rank_) {
    control_.attach(peer, made.socket);
  } else {
    control_.add_accepted(made.socket);
  }
}

void SystemNetwork::on_dialing_failed(const Greeting& greeting, Dialer::Result result) {
  if (greeting.purpose == Greeting::Purpose::control) {
    control_.give_up(greeting.to,
                     result == Dialer::Result::unreachable ? Loss::cut_off : Loss::left);
  } else if (TcpConnection* connection = connections_.find(link_of(greeting, greeting.to))) {
    connection->ended = connection->blocked = true;
  }
}

void SystemNetwork::on_loss(int rank, Loss loss) {
  if (control_.supervised()) return;  // The supervisor will say, and it knows why.
  switch (loss) {
    case Loss::left:
      departing_.emplace(rank, Clock::now() + longest_silence(host_timeout_));
      announce_departures();
      return;
    case Loss::died:
      hooks_.on_death(rank, loss,
                      fmt::format("rank {} died: it ended without closing, and its launcher "
                                  "may know why",
                                  rank));
      return;
    case Loss::cut_off:
      hooks_.on_death(rank, loss,
                      fmt::format("{}, has vanished or is cut off from rank {}",
                                  tcp_.describe_host_of(rank), rank_));
      return;
  }
}

}  // namespace uvcoll::detail
