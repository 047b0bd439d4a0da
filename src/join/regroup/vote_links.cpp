#include "join/regroup/vote_links.hpp"

#include <algorithm>
#include <utility>

#include "join/wait.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {

using namespace std::chrono_literals;

VoteLinks::VoteLinks(const Voters& voters, std::chrono::milliseconds host_timeout, Hooks hooks)
    : voters_(voters),
      credentials_(voters.credentials()),
      host_timeout_(host_timeout),
      hooks_(std::move(hooks)) {
  const auto& [on_host, on_network] = voters.listeners;
  listeners_.emplace_back(on_host, credentials_, voters.rank, voters.count());
  if (on_network) {
    listeners_.emplace_back(on_network, credentials_, voters.rank, voters.count(),
                            voters.own_addresses);
  }
}

void VoteLinks::watch(int rank) {
  if (channels_.contains(rank) || dialers_.contains(rank)) return;
  // A leader may come to have two connections to every voter, while the old job still has its own.
  if (dialers_.size() == 1) make_room_for_descriptors(3 * voters_.origins.size());
  dialers_.emplace(rank, dialer_for(rank));
  has_news_ = true;
}

Dialer VoteLinks::dialer_for(int rank) const {
  const Greeting greeting{protocol_version, voters_.rank, rank, voters_.count(),
                          Greeting::Purpose::vote};
  if (voters_.share_host(rank, voters_.rank)) {
    const int origin = voters_.origins[static_cast<std::size_t>(rank)];
    return {{Dialer::route_to_unix_socket("this host's Unix socket", credentials_.identity.job,
                                          origin, Users::own)},
            credentials_,
            greeting,
            0ms};
  }
  const PeerAddress& peer = voters_.address_of(rank);
  return {Dialer::routes_to(peer.addresses, peer.vote_port, voters_.own_addresses, peer.proven),
          credentials_, greeting, host_timeout_};
}

bool VoteLinks::send(int rank, VoteFrame kind, Bytes payload) {
  const auto [first, end] = channels_.equal_range(rank);
  if (first != end) first->second.send(static_cast<std::uint8_t>(kind), payload);
  return first != end;
}

void VoteLinks::run_once(std::chrono::milliseconds most) {
  Interests interests;
  for (const AuthenticatingListener& listener : listeners_) listener.watch(interests);
  for (const auto& [rank, dialer] : dialers_) dialer.watch(interests);
  for (const auto& [rank, channel] : channels_) channel.watch(interests);
  const auto ready = wait_for(interests, std::exchange(has_news_, false) ? 0ms : most);
  ready_.assign(ready);
  read();
  accept();
  dial();
}

void VoteLinks::flush() {
  const auto unsent = [](const auto& entry) { return !entry.second.flushed(); };
  for (const auto give_up = Clock::now() + 1s;
       std::ranges::any_of(channels_, unsent) && Clock::now() < give_up;) {
    run_once();
  }
}

void VoteLinks::add(int rank, const Socket& socket) {
  tune(*socket.descriptor, Traffic::control, host_timeout_);
  channels_.emplace(rank, socket);
  hooks_.on_connected(rank);
}

void VoteLinks::accept() {
  for (AuthenticatingListener& listener : listeners_) {
    for (const auto& [greeting, socket] : listener.admit()) {
      if (greeting.from >= 0 && greeting.from < voters_.count()) add(greeting.from, socket);
    }
  }
}

void VoteLinks::dial() {
  for (auto next = dialers_.begin(); next != dialers_.end();) {
    if (waited_for_.erase(next->first) != 0) next->second.hurry();
    const Dialer::Result result = next->second.advance();
    const auto current = next++;
    if (result == Dialer::Result::pending) continue;
    const auto ended = dialers_.extract(current);
    if (result == Dialer::Result::connected) {
      add(ended.key(), ended.mapped().socket());
    } else if (!channels_.contains(ended.key())) {
      hooks_.on_gone(ended.key());
    }
  }
}

void VoteLinks::read() {
  for (auto entry = channels_.begin(); entry != channels_.end();) {
    const int rank = entry->first;
    Channel& channel = entry->second;
    channel.flush();
    const bool is_ready = ready_.contains(channel.socket());
    while (const auto frame = is_ready ? channel.receive() : std::nullopt) {
      hooks_.on_frame(rank, static_cast<VoteFrame>(frame->kind), frame->payload);
    }
    if (!channel.ended()) {
      ++entry;
      continue;
    }
    const bool cut_off = channel.cut_off();
    entry = channels_.erase(entry);
    if (channels_.contains(rank)) {
      hooks_.on_connected(rank);
    } else if (cut_off) {
      hooks_.on_gone(rank);
    } else {
      watch(rank);  // Only a refusal shows that it was not just the connection.
    }
  }
}

}  // namespace uvcoll::detail
