#include "join/rendezvous/server.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "join/wait.hpp"
#include "transport/network.hpp"
#include "transport/tcp/tcp_socket.hpp"

namespace uvcoll::detail {
namespace {

using namespace std::chrono_literals;

/// After a refusal, ranks that come this much later still hear the reason.
constexpr auto lingering = 1s;

}  // namespace

RendezvousServer::RendezvousServer(JoiningRank& self, const Credentials& credentials,
                                   std::vector<Descriptor> listeners, std::string advice)
    : self_(self),
      advice_(std::move(advice)),
      has_come_(static_cast<std::size_t>(self.world)),
      texts_(has_come_.size()) {
  // It holds a connection to every rank at once, and as many again may be proving themselves.
  make_room_for_descriptors(2 * has_come_.size());
  for (Descriptor& listener : listeners) {
    listeners_.emplace_back(share(std::move(listener)), credentials, 0, self.world);
  }
  has_come_[0] = true;
}

Texts RendezvousServer::exchange(const std::string& mine) {
  texts_[0] = mine;
  await_texts();
  listeners_.clear();
  Texts texts = std::exchange(texts_, Texts(texts_.size()));
  send_texts(texts);
  return texts;
}

void RendezvousServer::await_texts() {
  while (!refusal_) {
    std::vector<int> missing;
    for (std::size_t rank = 0; rank != texts_.size(); ++rank) {
      if (texts_[rank].empty()) missing.push_back(static_cast<int>(rank));
    }
    if (missing.empty()) return;
    const auto gone = std::ranges::find_if(clients_, [](auto& c) { return c.channel.ended(); });
    if (gone != clients_.end()) {
      refuse(Refusal::mismatch,
             fmt::format("rank {} came, but was gone before the job began", gone->rank));
      break;
    }
    try {
      wait_for_ranks(missing);
    } catch (const ConnectionError& error) {
      refuse(Refusal::damage, error.what());
    }
  }
  while (!listeners_.empty() && Clock::now() < lingers_until_) run_once();
  throw_refusal(*refusal_);
}

void RendezvousServer::wait_for_ranks(const std::vector<int>& missing) {
  const auto who = [&] { return fmt::format("{} of {}", list_ranks(missing), self_.world); };
  const bool have_come = listeners_.empty();
  const auto explain = [&] { return who() + (have_come ? " to go on" : " to come" + remarks()); };
  if (!self_.timer.keeps_waiting(explain)) {
    refuse(Refusal::timeout,
           fmt::format("{} {} within {}{}", who(),
                       have_come ? "came, but did not go on" : "did not come",
                       describe(self_.timer.limit()), have_come ? "" : remarks()));
    return;
  }
  if (Clock::now() >= next_report_) {
    next_report_ = Clock::now() + 500ms;
    const bool is_news = who() != last_report_;
    last_report_ = who();
    for (Client& client : clients_) {
      client.channel.check_health(self_.options.host_timeout);
      if (is_news) send_item(client.channel, ItemKind::missing, encoded(last_report_));
    }
  }
  run_once();
}

std::string RendezvousServer::remarks() const {
  const auto has_refused = [this](Handshake::Step why) {
    return std::ranges::any_of(listeners_, [why](auto& l) { return l.refusals().contains(why); });
  };
  std::string text = advice_;
  if (has_refused(Handshake::Step::denied))
    text += ". It has turned away a caller with another secret";
  if (has_refused(Handshake::Step::stranger)) {
    text += ". It has turned away a caller of another job or program";
  }
  return text;
}

void RendezvousServer::send_texts(const Texts& texts) {
  for (std::size_t first = 0; first < texts.size(); first += texts_per_item) {
    const auto part =
        std::span(texts).subspan(first, std::min(texts_per_item, texts.size() - first));
    const Encoded item = encoded(TextsItem(self_.proven, Texts(part.begin(), part.end())));
    for (Client& client : clients_) send_item(client.channel, ItemKind::texts, item);
  }
  const auto unsent = [](const Client& client) { return !client.channel.flushed(); };
  const auto explain = [] { return std::string("a rank that has come, but is not reading"); };
  while (std::ranges::any_of(clients_, unsent) && self_.timer.keeps_waiting(explain)) run_once();
}

void RendezvousServer::run_once() {
  Interests interests;
  for (const AuthenticatingListener& listener : listeners_) listener.watch(interests);
  for (const Client& client : clients_) client.channel.watch(interests);
  const auto ready = wait_for(interests, 50ms);
  for (Client& client : clients_) {
    if (!is_among(ready, client.channel.socket())) continue;
    client.channel.flush();
    listen_to(client);
  }
  for (AuthenticatingListener& listener : listeners_) {
    for (const AuthenticatedSocket& accepted : listener.admit()) register_client(accepted);
  }
}

void RendezvousServer::register_client(const AuthenticatedSocket& accepted) {
  const Greeting& greeting = accepted.greeting;
  const int rank = greeting.from;
  if (greeting.version != protocol_version) {
    refuse(Refusal::mismatch, versions_differ(rank, greeting.version, 0));
  } else if (greeting.world != self_.world || rank < 0 || rank >= self_.world) {
    refuse(Refusal::mismatch, worlds_differ(rank, greeting.world, 0, self_.world));
  } else if (has_come_[static_cast<std::size_t>(rank)]) {
    refuse(Refusal::mismatch, duplicate_rank(rank));
  } else {
    has_come_[static_cast<std::size_t>(rank)] = true;
  }
  tune(*accepted.socket.descriptor, Traffic::control, self_.options.host_timeout);
  if (const auto reached_at = own_address(*accepted.socket.descriptor))
    self_.add_proven(*reached_at);
  Client& client = clients_.emplace_back(Client{Channel(accepted.socket), rank});
  send_seen_at(client.channel);
  if (refusal_) send_item(client.channel, ItemKind::refusal, encoded(*refusal_));
}

void RendezvousServer::listen_to(Client& client) {
  while (const auto frame = client.channel.receive()) {
    if (refusal_) continue;
    if (is_item(*frame, ItemKind::seen_at)) {
      self_.add_proven(item_in<IpAddress>(*frame, ItemKind::seen_at));
      continue;
    }
    auto text = item_in<std::string>(*frame, ItemKind::text);
    Reader::require(text.size() <= longest_text);
    texts_[static_cast<std::size_t>(client.rank)] = std::move(text);
  }
}

void RendezvousServer::refuse(Refusal kind, const std::string& reason) {
  if (refusal_) return;
  refusal_.emplace(kind, reason);
  lingers_until_ = Clock::now() + (kind == Refusal::mismatch ? lingering : 0s);
  const Encoded item = encoded(*refusal_);
  for (Client& client : clients_) send_item(client.channel, ItemKind::refusal, item);
}

}  // namespace uvcoll::detail
