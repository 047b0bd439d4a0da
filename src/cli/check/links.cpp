// Times the links between hosts, and singles out the slow ones.

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "base/clock.hpp"
#include "base/process_hooks.hpp"
#include "cli/check/survey.hpp"

namespace uvcoll::cli::check {
namespace {

using namespace std::chrono_literals;
using detail::Clock;
using detail::KiB;
using detail::MiB;
using Seconds = std::chrono::duration<double>;
using Round = std::vector<std::pair<int, int>>;  // Pairs of hosts, with none in two.

/// Up to this many, one pair is timed at a time, so that no other disturbs it.
constexpr int few_hosts = 6;
constexpr std::size_t most_rounds = 16;
constexpr std::size_t largest_transfer = 32 * MiB;
constexpr auto long_enough = 60ms;
constexpr auto patience = 5s;
/// Enough to show which host is at fault, when each takes `patience`.
constexpr std::ptrdiff_t most_stalls = 3;

/// A round-robin tournament, cut short for a large job: every host has a partner in each round.
std::vector<Round> rounds_for(int hosts) {
  std::vector<Round> rounds;
  const int seats = hosts + (hosts % 2) - 1;  // Beside the one that stays put.
  for (int turn = 0; turn != seats && rounds.size() < most_rounds; ++turn) {
    Round round;
    if (seats < hosts) round.emplace_back(turn, seats);
    for (int step = 1; step <= seats / 2; ++step) {
      round.emplace_back((turn + step) % seats, (turn + seats - step) % seats);
    }
    if (hosts > few_hosts) rounds.push_back(round);
    for (std::size_t i = 0; hosts <= few_hosts && i != round.size(); ++i)
      rounds.push_back({round[i]});
  }
  return rounds;
}

/// One end of a link that is being timed. The other echoes a byte for each message but an empty
/// one.
class LinkTimer {
 public:
  explicit LinkTimer(Comm& comm) : comm_(comm) {}

  /// Both ways, the lower rank's first. It returns the way out, unless a stall came before its
  /// turn.
  std::optional<Link> time(int from, int to, int peer) {
    std::optional<Link> link;
    peer_ = peer;
    try {
      if (peer < comm_.rank()) echo();
      link = {from, to, Link::State::stalled};
      link = {from, to, Link::State::ok, latency().count() * 1e6, bytes_per_second() * 8 / 1e6};
      await(comm_.send_from(buffer().first(0), peer_));
      if (peer > comm_.rank()) echo();
    } catch (const Stalled&) {  // NOLINT(bugprone-empty-catch): `link` says how far it came.
    }
    return link;
  }

 private:
  struct Stalled {};

  std::span<std::byte> buffer() {
    buffer_.resize(largest_transfer);
    return buffer_;
  }

  template <class T>
  T await(Future<T> future) {
    if (future.wait_for(patience)) return future.get();
    // It cannot be withdrawn, and may yet use its memory.
    detail::leak(std::pair(std::move(future), std::exchange(buffer_, {})));
    throw Stalled();
  }

  void echo() {
    while (await(comm_.recv_into(buffer(), peer_)) != 0)
      await(comm_.send_from(buffer().first(1), peer_));
  }

  Seconds round_trip(std::size_t bytes) {
    const std::span<std::byte> memory = buffer();
    const auto began = Clock::now();
    await(comm_.send_from(memory.first(bytes), peer_));
    await(comm_.recv_into(memory.first(1), peer_));
    return Clock::now() - began;
  }

  Seconds latency() {
    round_trip(1);  // It makes the connection.
    std::vector<Seconds> times;
    for (const auto until = Clock::now() + long_enough;
         times.size() < 5 || (times.size() < 200 && Clock::now() < until);) {
      times.push_back(round_trip(1));
    }
    std::ranges::sort(times);
    return times[times.size() / 2] / 2;
  }

  /// Sizes double until they take long enough, by when TCP's window has grown too. All of three
  /// must, or a moment's delay would end it at a size that a limited link lets through in a burst.
  double bytes_per_second() {
    for (std::size_t bytes = 4 * KiB;; bytes *= 2) {
      Seconds best = round_trip(bytes);
      const auto is_enough = [&] { return best >= long_enough || bytes == largest_transfer; };
      if (is_enough()) best = std::min({best, round_trip(bytes), round_trip(bytes)});
      if (is_enough()) return static_cast<double>(bytes) / best.count();
    }
  }

  Comm& comm_;
  int peer_ = 0;
  std::vector<std::byte> buffer_;
};

/// Far behind the better quarter of all. There is no other measure of what a network should do.
void mark_slow(std::vector<Link>& links) {
  std::vector<double> rates;
  std::vector<double> latencies;
  for (const Link& link : links) {
    if (link.state == Link::State::stalled) continue;
    rates.push_back(link.megabits);
    latencies.push_back(link.latency_us);
  }
  std::ranges::sort(rates, std::greater());
  std::ranges::sort(latencies);
  for (Link& link : links) {
    if (link.state == Link::State::stalled) continue;
    const std::size_t quartile = (rates.size() - 1) / 4;
    const bool slow =
        4 * link.megabits < rates[quartile] || link.latency_us > (4 * latencies[quartile]) + 1000;
    link.state = slow ? Link::State::slow : Link::State::ok;
  }
}

/// A link that is timed again keeps its better figures.
void merge(std::vector<Link>& links, const Link& timed) {
  const auto known = std::ranges::find_if(
      links, [&](const Link& link) { return link.from == timed.from && link.to == timed.to; });
  if (known == links.end()) {
    links.push_back(timed);
  } else if (timed.state == Link::State::stalled) {
    *known = timed;
  } else {
    known->latency_us = std::min(known->latency_us, timed.latency_us);
    known->megabits = std::max(known->megabits, timed.megabits);
  }
}

std::set<std::pair<int, int>> slow_pairs(const std::vector<Link>& links) {
  std::set<std::pair<int, int>> pairs;
  for (const Link& link : links) {
    if (link.state == Link::State::slow && pairs.size() < most_rounds) {
      pairs.insert(std::minmax(link.from, link.to));
    }
  }
  return pairs;
}

}  // namespace

void time_links(Comm& comm, Survey& survey) {
  const std::vector<Host>& hosts = survey.hosts;
  if (hosts.size() == 1) return;
  const bool leads =
      std::ranges::count(hosts, comm.rank(), [](auto& h) { return h.ranks[0]; }) != 0;
  Comm leaders = comm.split(leads ? 0 : 1, comm.rank()).get();
  comm.set_timeout({});  // From here on the leaders keep the time.
  leaders.set_timeout(12 * patience);
  LinkTimer timer(comm);
  const auto run = [&](const Round& round) {
    const int here = leaders.rank();
    std::vector<Link> own;
    for (const auto& [one, other] : round) {
      if (one != here && other != here) continue;
      const int there = one == here ? other : one;
      const int peer = hosts[static_cast<std::size_t>(there)].ranks[0];
      if (const std::optional<Link> link = timer.time(here, there, peer)) own.push_back(*link);
    }
    for (const Link& link : leaders.all_gather(own).get()) merge(survey.links, link);
    mark_slow(survey.links);
  };

  if (leads) {
    const auto stalls = [&] {
      return std::ranges::count(survey.links, Link::State::stalled, &Link::state);
    };
    for (const Round& round : rounds_for(leaders.world())) {
      if (stalls() < most_stalls) run(round);
    }
    // Once more and alone, since a moment's noise should not condemn a link.
    for (const auto& pair : slow_pairs(survey.links)) {
      if (stalls() == 0) run({pair});
    }
    std::ranges::sort(survey.links, {},
                      [](const Link& link) { return std::pair(link.from, link.to); });
  }
  leaders.close().get();
}

}  // namespace uvcoll::cli::check
