#include "engine/diagnosis/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "engine/diagnosis/pacing.hpp"

namespace uvcoll::detail {
namespace {

constexpr Duration longest_period{100};
constexpr Duration longest_search{2000};
/// A longer gap between ticks means that this rank was stopped, or busy elsewhere. That is no
/// reason to give up on the others.
constexpr Duration longest_counted_gap{1000};

/// Those without which it cannot go on.
std::vector<LinkWait> waits_of(const Activity& activity) {
  std::vector<LinkWait> waits;
  if (!activity.witness()) activity.add_waits(waits);
  return waits;
}

bool is_serving(const Activity& activity) {
  return activity.witness() && !activity.members().closing;
}

std::vector<int> cycle_of_writers(const Answers& answers) {
  return find_cycle(static_cast<int>(answers.size()), [&](int rank) {
    const auto& answer = answers[static_cast<std::size_t>(rank)];
    const int next = answer ? answer->group.blocked_on : GroupStatus::nobody;
    return next == GroupStatus::nobody ? std::vector<int>() : std::vector{next};
  });
}

}  // namespace

Watchdog::Watchdog(const Network& network, const std::set<int>& departed, int rank, int world,
                   const Options& options, Hooks hooks)
    : network_(network),
      departed_(departed),
      rank_(rank),
      world_(world),
      options_(options),
      hooks_(std::move(hooks)),
      turn_(pacing::turn_of(rank, world)) {}

Duration Watchdog::period_for(int world) { return std::max(period, pacing::first_query(world)); }

Duration Watchdog::next_period(std::span<Activity* const> busy) const {
  Duration shortest_stall = query_round_ ? Duration::zero() : 4 * longest_period;
  for (const Activity* activity : busy) {
    const bool has_moved = activity->stall.progress != activity->progress();
    shortest_stall =
        std::min(shortest_stall, has_moved ? Duration::zero() : activity->stall.length);
  }
  return std::max(period_for(world_), askers_left_ == 0 ? Duration::zero() : shortest_stall / 4);
}

void Watchdog::tick(std::span<Activity* const> busy, Duration elapsed) {
  std::erase_if(last_asked_, [busy](const auto& entry) {
    return std::ranges::find(busy, entry.first) == busy.end();
  });
  for (auto& [group, left] : yielding_) left -= std::min(elapsed, longest_counted_gap);
  std::erase_if(yielding_, [](const auto& entry) { return entry.second <= Duration::zero(); });
  if (query_round_) {
    query_round_->waited += std::min(elapsed, 2 * period_for(world_));
    if (query_round_->waited >= pacing::time_to_answer(world_) &&
        !needs_late_answers(*query_round_))
      conclude(busy);
  }
  askers_left_ = pacing::most_askers_per_tick;
  quiet_ += std::min(elapsed, longest_counted_gap);
  for (Activity* activity : busy) {
    examine(*activity, std::min(elapsed, longest_counted_gap), busy.size());
  }
}

/// A table with gaps is still worth showing. But where answers are always late, a search for a
/// deadlock that never waited for them would never find it. Only the ranks that block this one,
/// directly or not, are worth the wait.
bool Watchdog::needs_late_answers(const QueryRound& round) const {
  if (round.purpose != Purpose::deadlock || round.waited >= longest_search) return false;
  int rank = rank_;
  for (int hops = 0; hops != world_ && rank != GroupStatus::nobody; ++hops) {
    const auto& answer = round.answers[static_cast<std::size_t>(rank)];
    if (!answer) return true;
    rank = answer->group.blocked_on;
  }
  return false;
}

void Watchdog::examine(Activity& activity, Duration elapsed, std::size_t activities) {
  Activity::Stall& stall = activity.stall;
  if (stall.progress != activity.progress()) {
    stall = {activity.progress()};
    quiet_ = {};
    return;
  }
  stall.length += elapsed;
  if (stall.length >= network_.delivery_time()) activity.on_stalled();
  if (!activity.pending()) {
    // Work that nobody waits for cannot time out, but its peer may still be found to have left.
    stall.length = std::min(stall.length, network_.delivery_time());
    return;
  }
  // By now a peer that had failed or left would have said so.
  if (network_.delivery_time() != Duration::zero() &&
      stall.length >= 2 * network_.delivery_time()) {
    check_links(activity);
  }

  const Duration next_warning = std::max(options_.stall_warning, 2 * stall.last_warning);
  const Duration length = stall.length - turn_;
  const Duration yielded = yielding_.empty() ? Duration::zero() : pacing::time_to_yield(world_);
  if (!stall.limit) stall.limit = activity.timeout(options_.op_timeout);
  if (stall.limit != no_limit && length - yielded >= stall.limit) {
    query_all(Purpose::timeout, activity);
  } else if (options_.stall_warning != no_limit &&
             length >= std::max(next_warning, stall.next_census)) {
    query_all(is_serving(activity) ? Purpose::census : Purpose::warning, activity);
  }
  if (stall.length >= std::max(stall.next_query, pacing::first_query(world_)) &&
      askers_left_ != 0 && ask_awaited(activity)) {
    --askers_left_;
    stall.next_query = stall.length + pacing::query_gap(stall.length, world_, activities);
  }
}

void Watchdog::check_links(const Activity& activity) const {
  for (const LinkWait& wait : waits_of(activity)) {
    if (!network_.is_broken(wait)) continue;
    throw FailureFound(
        {Failure::Type::peer, wait.link.peer,
         fmt::format("the connection from rank {} to rank {} broke, or could not be made, in {}",
                     rank_, wait.link.peer, activity.describe())});
  }
}

/// False if all whom it waits for are behind with their answers. Then it keeps its turn.
bool Watchdog::ask_awaited(Activity& activity) {
  bool writing = false;
  std::vector<int> awaited;
  for (const LinkWait& wait : waits_of(activity)) {
    awaited.push_back(wait.link.peer);
    writing = wait.link.lane == Lane::collectives && wait.what == WaitFor::room;
  }
  if (const std::optional<int> witness = activity.witness()) awaited.push_back(*witness);
  if (pacing::takes_turns(world_)) keep_next_few(activity, awaited);
  const GroupId group = activity.members().id;
  const bool asks =
      !std::ranges::all_of(awaited, [this](int rank) { return network_.backed_up(rank); });
  for (const int rank : awaited) hooks_.ask(rank, {0, group, activity.sequence()});
  if (options_.mode == Mode::send_first && writing && !yielding_.contains(group) &&
      activity.stall.length >= network_.delivery_time() + turn_) {
    query_all(Purpose::deadlock, activity);
  }
  return asks;
}

/// Each rank starts after itself, so that ranks which wait for the same ones ask different ones.
void Watchdog::keep_next_few(const Activity& activity, std::vector<int>& awaited) {
  std::ranges::sort(awaited);
  awaited.erase(std::ranges::unique(awaited).begin(), awaited.end());
  if (awaited.size() <= pacing::most_asked) return;
  int& last = last_asked_.try_emplace(&activity, rank_).first->second;
  std::ranges::rotate(awaited, std::ranges::upper_bound(awaited, last));
  awaited.resize(pacing::most_asked);
  last = awaited.back();
}

void Watchdog::query_all(Purpose purpose, Activity& activity) {
  // Only a timeout may cut a round short, or frequent warnings could put off a deadlock's proof.
  if (query_round_ && (purpose != Purpose::timeout || query_round_->purpose == purpose)) return;
  Query query{++query_rounds_, activity.members().id, activity.sequence()};
  if (purpose == Purpose::warning) {
    query.purpose = Query::Purpose::warning;
    activity.stall.last_warning = activity.stall.length;
  } else if (purpose == Purpose::census) {
    query.purpose = Query::Purpose::census;
    activity.stall.next_census = activity.stall.length + options_.stall_warning;
  }
  query_round_ = {purpose, &activity, activity.progress(),
                  Answers(static_cast<std::size_t>(world_)), world_};
  for (int rank = 0; rank != world_; ++rank) hooks_.ask(rank, query);
}

/// One warning for the job is enough, so a rank that hears of another's keeps quiet this time.
/// Any other round may end the job, so in a large one it gives that time.
void Watchdog::on_query(int from, const Query& query, std::span<Activity* const> busy) {
  if (from == rank_ || from == Network::supervisor || query.round == 0) return;
  if (query.purpose == Query::Purpose::census) {
    for (Activity* activity : busy) {
      if (is_serving(*activity))
        activity->stall.next_census =
            activity->stall.length + std::min(options_.stall_warning, Duration::max() / 2);
    }
    return;
  }
  if (query.purpose != Query::Purpose::warning) {
    if (pacing::takes_turns(world_)) yielding_[query.group] = pacing::time_to_yield(world_) + turn_;
    return;
  }
  for (Activity* activity : busy) {
    Activity::Stall& stall = activity->stall;
    if (2 * stall.length >= options_.stall_warning) {
      stall.last_warning = std::max(stall.length, options_.stall_warning);
    }
  }
  if (query_round_ && query_round_->purpose == Purpose::warning && from < rank_) {
    query_round_->purpose = Purpose::deadlock;  // Which says nothing unless it finds one.
  }
}

void Watchdog::on_status(int from, Status status, std::span<Activity* const> busy) {
  if (!query_round_ || status.query.round != query_rounds_) return;
  std::optional<Status>& answer = query_round_->answers[static_cast<std::size_t>(from)];
  if (!answer) --query_round_->missing;
  answer = std::move(status);
  if (query_round_->missing == 0) conclude(busy);
}

void Watchdog::conclude(std::span<Activity* const> busy) {
  const std::optional<QueryRound> round = std::exchange(query_round_, std::nullopt);
  if (!round || std::ranges::find(busy, round->activity) == busy.end()) return;
  Activity& activity = *round->activity;
  if (!activity.pending() || activity.progress() != round->progress || !activity.stall.progress ||
      !activity.stall.limit)
    return;

  // Any round will do, and one for a warning may have kept one for a deadlock from starting.
  if (options_.mode == Mode::send_first) look_for_deadlock(activity, round->answers);
  switch (round->purpose) {
    case Purpose::deadlock: break;
    case Purpose::census:
      if (all_are_stuck(round->answers)) query_all(Purpose::warning, activity);
      break;
    case Purpose::warning:
      hooks_.warn(describe_stall(activity, round->answers, activity.stall.last_warning));
      break;
    case Purpose::timeout:
      throw FailureFound(
          {Failure::Type::timeout, rank_,
           "timed out: " + describe_stall(activity, round->answers, *activity.stall.limit)});
  }
}

bool Watchdog::all_are_stuck(const Answers& answers) const {
  for (int rank = 0; rank != world_; ++rank) {
    const auto& answer = answers[static_cast<std::size_t>(rank)];
    if (answer ? !answer->is_stuck : !departed_.contains(rank)) return false;
  }
  return true;
}

/// One round of queries proves nothing, since its answers date from different moments. But if a
/// later one finds the same cycle with no rank further on, then all were blocked at once, and none
/// will read.
void Watchdog::look_for_deadlock(const Activity& activity, const Answers& answers) {
  const std::vector<int> cycle = cycle_of_writers(answers);
  std::vector<Blocked> blocked;
  blocked.reserve(cycle.size());
  for (const int rank : cycle) {
    blocked.push_back({rank, answers[static_cast<std::size_t>(rank)]->group.progress});
  }

  if (!cycle.empty() && blocked == suspected_cycle_ && activity.members().id == suspected_group_) {
    throw FailureFound(
        {Failure::Type::deadlock, rank_,
         fmt::format(
             "deadlock in {}: each rank is blocked writing to the next, which reads nothing "
             "until its own write is done\n  {}",
             activity.describe(), describe_cycle(cycle))});
  }
  suspected_group_ = activity.members().id;
  suspected_cycle_ = std::move(blocked);
}

std::string Watchdog::describe_stall(const Activity& activity, const Answers& answers,
                                     Duration length) const {
  std::vector<int> absent;
  std::vector<int> silent;
  for (const int rank : activity.members().job_ranks) {
    const auto& answer = answers[static_cast<std::size_t>(rank)];
    if (!answer) silent.push_back(rank);
    if (answer && answer->group.started < activity.sequence()) absent.push_back(rank);
  }
  std::string text = fmt::format("rank {} has waited {} without progress in {}", rank_,
                                 describe(length), activity.describe());
  if (!absent.empty()) text += fmt::format("; not arrived: {}", list_ranks(absent));
  if (!silent.empty()) text += fmt::format("; not answering: {}", list_ranks(silent));
  return text + status_table(answers);
}

}  // namespace uvcoll::detail
