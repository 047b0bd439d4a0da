#include "simulator/regroup/process.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "simulator/regroup/election_check.hpp"

namespace uvcoll::simulator::regroup {

Process::Process(World& world, History& history, int origin)
    : world_(world), history_(history), origin_(origin), model_(1 + world.fate.weights) {
  enter(history.generations.front());
}

Duration Process::take_turn() {
  if (phase_ != Phase::voting && voter_ != nullptr && world_.now >= answers_until_) voter_->close();
  if (voter_ != nullptr && voter_->is_open()) voter_->take_turn();
  if (phase_ == Phase::voting) {
    if (voter_->outcome() != Vote::Outcome::pending) act_on_outcome();
  } else if (!world_.runs(origin_)) {
    return world_.now;
  } else if (phase_ == Phase::joining) {
    join();
  } else if (phase_ == Phase::training) {
    train();
  } else if (world_.now >= phase_ends_) {
    call_regroup();
  }

  if (phase_ == Phase::training) return world_.now + world_.up_to(Duration(1));
  const Duration tick = world_.now + longest_tick - world_.up_to(longest_tick / 4);
  if (voter_ != nullptr && voter_->is_open()) return std::min(tick, voter_->next_delivery());
  return phase_ == Phase::recovering ? phase_ends_ : tick;
}

void Process::enter(Generation& generation) {
  const std::vector<int>& origins = generation.roster.origins;
  generation_ = &generation;
  rank_ = static_cast<int>(std::ranges::find(origins, origin_) - origins.begin());
  generation.joined |= only(origin_);
  out_of_reach_.clear();
  phase_ = Phase::joining;
  phase_ends_ = world_.now + world_.fate.limit + (2 * world_.fate.latency);
}

void Process::join() {
  const Roster& roster = generation_->roster;
  const bool all_came = generation_->joined == roster.all;
  const bool is_hopeless = std::ranges::any_of(roster.origins, [this](int other) {
    return world_.has_ended(other) || world_.are_apart(origin_, other);
  });
  // Some members may get a sound group while others notice a loss.
  if (all_came && (!is_hopeless || generation_->finished.any() || world_.random.one_in(4))) {
    trainer_ = &generation_->trainers.emplace_back(world_, roster, generation_->job, rank_, model_);
    phase_ = Phase::training;
  } else if (world_.now >= phase_ends_ || (is_hopeless && world_.random.one_in(4))) {
    for (int rank = 0; rank != roster.size(); ++rank) {
      if (world_.are_apart(origin_, at(roster.origins, rank))) out_of_reach_.push_back(rank);
    }
    if (!out_of_reach_.empty()) world_.see(Sight::pair_out_of_reach);
    generation_->job.fail();
    recover();
  }
}

bool Process::misses_member() const {
  return std::ranges::any_of(generation_->roster.origins, [this](int other) {
    return !holds(generation_->finished, other) &&
           (!world_.runs(other) || world_.are_apart(origin_, other));
  });
}

void Process::train() {
  const Roster& roster = generation_->roster;
  Job& job = generation_->job;
  if (!job.has_failed() && (world_.has_struck(roster.generation) || misses_member())) job.fail();
  const Trainer::Status status = trainer_->take_turn();
  if (status == Trainer::Status::failed) recover();
  if (status == Trainer::Status::finished) {
    if (roster.generation >= 3) world_.see(Sight::finished_after_three_regroups);
    generation_->finished |= only(origin_);
    world_.end(origin_);
  }
  world_.note(Mishap::Moment::training_turn, roster, origin_);
}

void Process::recover() {
  const Duration limit = world_.fate.limit;
  phase_ = Phase::recovering;
  phase_ends_ = world_.now + world_.up_to(Duration(world_.random.pick({0, 30, 250})));
  if (!world_.random.one_in(world_.fate.delay_odds)) return;
  if (world_.random.one_in(8)) {
    phase_ends_ = never;
    world_.see(Sight::absent_rank);
  } else {
    phase_ends_ += world_.up_to(world_.random.pick({limit, limit, limit + Duration(3'000)}));
    if (phase_ends_ > world_.now + limit) world_.see(Sight::late_caller);
  }
}

void Process::call_regroup() {
  if (voter_ != nullptr) voter_->close();
  voter_ = &at(generation_->election.voters, rank_);
  voter_->open(out_of_reach_);
  phase_ = Phase::voting;
  world_.tell(
      fmt::format("{} calls regroup in generation {}", origin_, generation_->roster.generation));
}

void Process::act_on_outcome() {
  check_safety(world_, generation_->election, *voter_);
  if (!world_.first_problem.empty()) return;
  const auto leave = [this](Sight sight, const char* reason) {
    world_.see(sight);
    world_.tell(fmt::format("{} {}", origin_, reason));
    world_.end(origin_);
  };
  switch (voter_->outcome()) {
    case Vote::Outcome::left_out: leave(Sight::left_out, "is left out"); break;
    case Vote::Outcome::no_majority: leave(Sight::no_majority, "has no majority"); break;
    case Vote::Outcome::timed_out: leave(Sight::timed_out, "times out"); break;
    default: go_on(); return;
  }

  const auto& voters = generation_->election.voters;
  for (const Stop& stop : world_.stops) {
    const auto went_on_meanwhile = [&](const Voter& other) {
      const Duration end = other.period().end;
      return other.outcome() == Vote::Outcome::member && stop.period.overlaps({end, end});
    };
    if (stop.origin == origin_ && std::ranges::any_of(voters, went_on_meanwhile)) {
      world_.see(Sight::late_waker);
    }
  }
}

void Process::go_on() {
  const Roster& old = generation_->roster;
  std::vector<int> members;
  for (const Survivor& one : voter_->state().members) members.push_back(at(old.origins, one.rank));
  const int next = old.generation + 1;
  if (std::ssize(history_.generations) == next) {
    history_.generations.emplace_back(world_, Roster(next, std::move(members)), history_.sent);
  }
  enter(at(history_.generations, next));
  answers_until_ = world_.now + world_.up_to(Duration(world_.random.pick({0, 200})));
  world_.see(Sight::member);
  world_.tell(fmt::format("{} joins {}", origin_, describe(generation_->roster.all)));
  world_.note(Mishap::Moment::join, old, origin_);
}

}  // namespace uvcoll::simulator::regroup
