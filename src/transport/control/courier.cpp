#include "transport/control/courier.hpp"

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <climits>
#include <iterator>
#include <utility>

namespace uvcoll::detail {
namespace {

constexpr std::chrono::milliseconds time_for_errand{500};
/// A dial lasts for as long as the rank on the other host is stopped.
constexpr int most_dials = 24;
constexpr std::size_t most_visits = 4;
/// Left for links and for the application.
constexpr int spare_descriptors = 8;

/// At least this many more can be opened. The highest numbers are the last to be taken.
int free_descriptors() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return 0;
  std::array<pollfd, 64> highest{};
  const auto count = std::min<rlim_t>(highest.size(), limit.rlim_cur);
  int number = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
  for (pollfd& each : highest) each.fd = --number;
  ::poll(highest.data(), count, 0);
  return static_cast<int>(std::ranges::count(highest, POLLNVAL, &pollfd::revents));
}

}  // namespace

Courier::Courier(JobId job, int rank, int world, std::function<bool(int rank)> dial_remote)
    : hello_{job, static_cast<std::uint64_t>(rank)},
      world_(world),
      dial_remote_(std::move(dial_remote)) {}

void Courier::take(Parcel parcel) {
  Errand& errand =
      errands_.try_emplace(parcel.to, Errand{Clock::now() + time_for_errand}).first->second;
  if (errand.parcels.size() < most_parcels(world_)) errand.parcels.push_back(std::move(parcel));
}

std::vector<Parcel> Courier::deliver() {
  // A child that was forked in the middle of a call must not speak for its parent.
  if (forks_ != fork_count()) return {};
  const auto now = Clock::now();
  for (Visit& visit : visits_) visit.channel.flush();
  visits_.remove_if([now](const Visit& v) { return v.channel.flushed() || now >= v.due; });

  bool may_dial = true;
  for (auto& [rank, errand] : errands_) {
    if (errand.state == Errand::State::fresh) try_this_host(rank, errand);
    if (errand.state != Errand::State::not_on_this_host) continue;
    // Dials are counted twice, so that they take at most half of what is free.
    may_dial = may_dial && dials_ < most_dials && free_descriptors() > spare_descriptors + dials_;
    if (may_dial) try_other_hosts(rank, errand);
  }
  std::erase_if(errands_, [now](const auto& entry) {
    const Errand& errand = entry.second;
    return errand.state == Errand::State::done ||
           (errand.state != Errand::State::dialing && now >= errand.due);
  });
  return std::exchange(refused_, {});
}

bool Courier::busy() const {
  const auto in_time = [](const auto& entry) { return Clock::now() < entry.second.due; };
  return !visits_.empty() || std::ranges::any_of(errands_, in_time);
}

void Courier::try_this_host(int rank, Errand& errand) try {
  Connection connection = connect_to(hello_.job, rank);
  if (connection.socket) {
    hand_over(errand, {share(std::move(connection.socket))});
  } else if (!connection.try_again) {
    errand.state = Errand::State::not_on_this_host;
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a descriptor may yet come free.
}

void Courier::try_other_hosts(int rank, Errand& errand) {
  if (dial_remote_(rank)) {
    errand.state = Errand::State::dialing;
    ++dials_;
  } else {
    turn_back(errand);
  }
}

void Courier::attach(int rank, Socket socket) {
  auto entry = errands_.extract(rank);
  if (!entry) return;
  if (entry.mapped().state == Errand::State::dialing) --dials_;
  hand_over(entry.mapped(), std::move(socket));
}

void Courier::give_up(int rank, bool has_left) {
  auto entry = errands_.extract(rank);
  if (!entry) return;
  if (entry.mapped().state == Errand::State::dialing) --dials_;
  if (has_left) turn_back(entry.mapped());
}

void Courier::hand_over(Errand& errand, Socket socket) {
  errand.state = Errand::State::done;
  Channel channel;
  channel.send(static_cast<std::uint8_t>(FrameKind::courier_hello), bytes_of(hello_));
  for (const Parcel& parcel : errand.parcels) {
    Encoded frame;
    append_parcel(frame, parcel);
    channel.send(static_cast<std::uint8_t>(FrameKind::parcels), frame);
  }
  channel.attach(std::move(socket));
  if (!channel.flushed() && visits_.size() < most_visits) {
    visits_.push_back({std::move(channel), Clock::now() + time_for_errand});
  }
}

void Courier::turn_back(Errand& errand) {
  errand.state = Errand::State::done;
  std::ranges::move(errand.parcels, std::back_inserter(refused_));
}

}  // namespace uvcoll::detail
