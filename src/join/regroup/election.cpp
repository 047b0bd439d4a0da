#include "join/regroup/election.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "base/text.hpp"
#include "join/rendezvous/items.hpp"

namespace uvcoll::detail {
namespace {

std::vector<int> joined(std::vector<int> ranks, std::span<const int> more) {
  ranks.insert(ranks.end(), more.begin(), more.end());
  return ranks;
}

bool has_time_for(std::size_t member, JoinTimer& timer) {
  const auto explain = [member] {
    return fmt::format("rank {} of the new group to go on", member);
  };
  // The lowest knows who is missing, so its limit ends first.
  return timer.keeps_waiting(explain, std::chrono::seconds(member == 0 ? 2 : 0));
}

}  // namespace

Election::Election(const Voters& voters, const Options& options, const RegroupHints& hints,
                   int next_port)
    : voters_(voters),
      timer_(voters.rank, options),
      vote_({static_cast<std::uint64_t>(voters.origin.generation), voters.rank, voters.count(),
             timer_.limit(), next_port, joined(voters.out_of_reach, hints.excluded)}),
      links_(
          voters, options.host_timeout,
          {std::bind_front(&Election::send_state, this), std::bind_front(&Election::on_frame, this),
           std::bind_front(&Vote::note_gone, &vote_)}) {
  for (const int rank : hints.excluded) vote_.note_gone(rank);
  if (!hints.on_silent_host) return;
  for (const int rank : voters.on_host_of(*hints.on_silent_host)) links_.note_waited_for(rank);
}

// The vote.

std::span<const Survivor> Election::vote() {
  while (true) {
    const Duration now = std::chrono::floor<Duration>(watch_.read());
    vote_.tick(now - std::exchange(ticked_, now));
    for (const int rank : vote_.advance()) {
      links_.watch(rank);
      send_state(rank);
    }
    if (vote_.outcome() != Vote::Outcome::pending) break;
    timer_.keeps_waiting([this] { return explain_vote(); });  // The vote keeps the limit itself.
    links_.run_once();
  }
  links_.flush();
  if (vote_.outcome() != Vote::Outcome::member) throw_outcome();
  return members();
}

void Election::send_state(int rank) {
  links_.send(rank, VoteFrame::state, encode_voter_state(vote_.state()));
}

void Election::on_frame(int rank, VoteFrame kind, Bytes payload) {
  if (kind == VoteFrame::state) {
    VoterState state = decode_voter_state(payload, voters_.count());
    for (const int missed : state.missed) links_.note_waited_for(missed);
    vote_.receive(rank, std::move(state));
    return;
  }
  Reader in(payload);
  if (kind == VoteFrame::loss) {
    lost_ = decode<int>(in);
    return;
  }
  Reader::require(kind == VoteFrame::texts);
  std::ranges::move(decode<Texts>(in), std::back_inserter(texts_[rank]));
}

std::string Election::explain_vote() const {
  if (const std::optional<int> leader = vote_.leader()) {
    return fmt::format("rank {} to gather the ranks that are left", *leader);
  }
  const std::vector<int> silent = vote_.silent();
  return silent.empty() ? "the ranks that are left to agree"
                        : list_ranks(silent) + " to call regroup";
}

void Election::throw_outcome() const {
  if (vote_.outcome() == Vote::Outcome::left_out) {
    throw Error(fmt::format(
        "rank {} was left out: it came too late or was cut off, and the others have gone on",
        voters_.rank));
  }
  std::string text = fmt::format("rank {} found no majority, which takes {} of the job's {} ranks",
                                 voters_.rank, vote_.majority(), voters_.count());
  if (const std::vector<int> gone = vote_.gone(); !gone.empty()) {
    text += fmt::format("; dead, out of reach, or gone on without it, which leaves it out: {}",
                        list_ranks(gone));
  }
  if (vote_.outcome() == Vote::Outcome::no_majority) throw Error(text);
  if (const std::vector<int> silent = vote_.silent(); !silent.empty()) {
    text +=
        fmt::format("; not heard from within {}: {}", describe(timer_.limit()), list_ranks(silent));
  }
  throw TimeoutError(text);
}

// The exchange.

Texts Election::exchange(const std::string& mine, JoinTimer& timer) {
  if (!is_lowest()) send_texts(0, {&mine, 1}, timer);
  Texts texts = is_lowest() ? relay(mine, timer) : await_texts(0, members().size(), timer);
  if (!lost_) return texts;
  throw PeerError(*lost_, fmt::format("rank {} was lost while the ranks were regrouping", *lost_));
}

bool Election::all_are_there() {
  links_.run_once({});
  return !finds_loss();
}

Texts Election::relay(const std::string& mine, JoinTimer& timer) {
  const std::size_t world = members().size();
  for (const Survivor& member : std::span(members()).subspan(1)) links_.watch(member.rank);
  Texts texts{mine};
  for (std::size_t member = 1; member != world; ++member) {
    texts.push_back(await_texts(member, 1, timer).front());
  }
  for (std::size_t member = 1; member != world; ++member) {
    if (lost_) {
      links_.send(members()[member].rank, VoteFrame::loss, encoded(*lost_));
    } else {
      send_texts(member, texts, timer);
    }
  }
  links_.flush();
  return texts;
}

Texts Election::await_texts(std::size_t member, std::size_t count, JoinTimer& timer) {
  Texts& received = texts_[members()[member].rank];
  while (received.size() < count && !finds_loss()) {
    if (has_time_for(member, timer)) {
      links_.run_once();
    } else {
      lost_ = static_cast<int>(member);
    }
  }
  return received.size() == count ? std::exchange(received, {}) : Texts(count);
}

void Election::send_texts(std::size_t member, std::span<const std::string> texts,
                          JoinTimer& timer) {
  const int rank = members()[member].rank;
  links_.watch(rank);
  while (!texts.empty() && !lost_) {
    const auto part = texts.first(std::min(texts_per_item, texts.size()));
    if (links_.send(rank, VoteFrame::texts, encoded(Texts(part.begin(), part.end())))) {
      texts = texts.subspan(part.size());
    } else if (!vote_.is_gone(rank) && has_time_for(member, timer)) {
      links_.run_once();
    } else {
      return;
    }
  }
}

/// The lowest watches all members, and the others only it.
bool Election::finds_loss() {
  if (lost_) return true;
  const auto watched = std::span(members()).first(is_lowest() ? members().size() : 1);
  const auto gone =
      std::ranges::find_if(watched, std::bind_front(&Vote::is_gone, &vote_), &Survivor::rank);
  if (gone != watched.end()) lost_ = static_cast<int>(gone - watched.begin());
  return lost_.has_value();
}

}  // namespace uvcoll::detail
