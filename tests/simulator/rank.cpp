#include "simulator/rank.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace uvcoll::simulator {

Rank::Rank(Stage& stage, PostOffice& post, std::vector<StepRecord>& records, int rank)
    : stage_(stage),
      scenario_(stage.scenario),
      seat_(at(stage.seats, rank)),
      post_(post),
      records_(records),
      rank_(rank),
      program_(at(scenario_.programs, rank)),
      network_(stage, post, rank),
      engine_(network_, rank, scenario_.world, scenario_.options_of(rank),
              [](const std::string& /*warning*/) {}),
      groups_(scenario_.groups.size()) {
  if (is_culprit_of(Fault::Type::crash) || is_culprit_of(Fault::Type::stop)) {
    seat_.bytes_left = scenario_.fault.at_byte;
  }
  if (!program_.empty()) computes_until_ = program_.front().delay;
  open_group(0);
  stage.give_turn(rank);
}

bool Rank::is_culprit_of(Fault::Type type) const {
  return scenario_.fault.type == type && scenario_.fault.culprit == rank_;
}

bool Rank::is_dawdling() const {
  return !gone_ && (stage_.now < paused_until_ || (!awaited_ && stage_.now < computes_until_));
}

bool Rank::can_run_program() const {
  return closing_ ? !engine_.busy() : awaited_ == nullptr && stage_.now >= computes_until_;
}

bool Rank::wants_turn() const {
  return !gone_ && stage_.now >= paused_until_ &&
         (seat_.roused || tick_is_due_ || post_.waiting_for(rank_) != 0 || can_run_program());
}

void Rank::notice_time() {
  tick_is_due_ = engine_.busy();
  if (wants_turn()) stage_.give_turn(rank_);
}

void Rank::take_turn() {
  Random& random = stage_.random;
  if (!seat_.roused && random.one_in(2) && engine_.advance()) {
    complain("could have moved, though nothing that it slept on had come");
  }
  const bool has_mail = post_.waiting_for(rank_) != 0;
  if (seat_.roused && random.one_in(2)) {
    advance();
  } else if (can_run_program() && random.one_in(2)) {
    run_program();
  } else if (has_mail && !(tick_is_due_ && random.one_in(2))) {
    read_mail();
  } else if (std::exchange(tick_is_due_, false)) {
    engine_.tick(stage_.now - std::exchange(last_tick_, stage_.now));
    seat_.roused = true;
  } else {
    seat_.roused ? advance() : run_program();
  }

  if (seat_.struck) {
    gone_ = true;
    if (is_culprit_of(Fault::Type::crash)) post_.report_crash(rank_);
    return;
  }
  collect();
  ++turns_;
  for (const Pause& pause : scenario_.conditions.pauses) {
    if (pause.rank == rank_ && pause.at_turn == turns_) paused_until_ = stage_.now + pause.length;
  }
}

void Rank::read_mail() {
  const Parcel parcel = post_.take(rank_);
  if (parcel.link != nullptr) {
    network_.accept(parcel);
  } else {
    engine_.receive(parcel.from, parcel.notice);
  }
  seat_.roused = true;
}

void Rank::advance() {
  if (!engine_.advance()) fall_asleep();
}

void Rank::fall_asleep() {
  seat_.roused = false;
  ++seat_.nap;
  waits_.clear();
  engine_.add_waits(waits_);
  // A rank that has met an unexpected header leaves the rest unread until it knows why.
  const Fault::Type fault = scenario_.fault.type;
  const bool calls_differ = fault == Fault::Type::other_call ||
                            fault == Fault::Type::other_options ||
                            fault == Fault::Type::early_close;
  for (const LinkWait& wait : waits_) {
    if (!network_.arm(wait) && !calls_differ && !seat_.struck) {
      complain(fmt::format("would spin: what it wants of rank {} is there", wait.link.peer));
    }
  }
}

void Rank::run_program() {
  ++stage_.progress;
  seat_.roused = true;
  if (next_action_ == program_.size()) {
    finish_program();
    return;
  }
  const Action& action = program_[next_action_++];
  // A split that has failed has opened no group.
  if (groups_[scenario_.steps[action.step].group]) post(action);
  if (next_action_ != program_.size()) computes_until_ = stage_.now + program_[next_action_].delay;
}

void Rank::finish_program() {
  if (is_culprit_of(Fault::Type::early_exit)) {
    const bool had_failed = engine_.failure() != nullptr;
    engine_.abandon(peer_has_left(rank_, rank_, "a call of its own"));
    gone_ = true;
    for (RequestQueue& finished = engine_.finished(); !finished.empty();) {
      auto& posting = static_cast<Posting&>(finished.pop());
      posting.failure = nullptr;  // Nobody is left to see it.
      posting.finished = true;
      posting.reclaim();
    }
    if (!had_failed) post_.report_departure(rank_);
  } else if (std::exchange(closing_, true)) {
    gone_ = true;
    if (!engine_.failure()) post_.report_departure(rank_);
  } else {
    for (std::size_t id = 0; id != groups_.size(); ++id) {
      if (groups_[id] && !groups_[id]->members().closing) post({scenario_.groups[id].close_step});
    }
  }
}

void Rank::post(Action action) {
  const Step& step = scenario_.steps[action.step];
  StepRecord& record = records_[action.step];
  if (!record.exchange) record.exchange = work_out(scenario_, step);
  ++record.postings;
  Group& group = *groups_[step.group];
  Posting& posting = postings_.emplace_back(scenario_, action, *record.exchange,
                                            group.members().rank, stage_.random);
  if (action.awaited) awaited_ = &posting;
  if (!engine_.busy()) last_tick_ = stage_.now;
  engine_.post(group, posting);
}

void Rank::open_group(std::size_t id) {
  groups_[id] = engine_.open_group(id, scenario_.groups[id].members);
}

void Rank::collect() {
  for (RequestQueue& finished = engine_.finished(); !finished.empty();) {
    auto& posting = static_cast<Posting&>(finished.pop());
    ++stage_.progress;
    if (std::exchange(posting.finished, true)) {
      complain("finished twice: " + describe(posting.step));
      return;
    }
    if (&posting == awaited_) awaited_ = nullptr;
    if (!posting.failure) check_success(posting);
    posting.reclaim();
    if (posting.failure || posting.step.kind != Kind::split) continue;
    for (std::size_t id = 0; id != groups_.size(); ++id) {
      const GroupPlan& plan = scenario_.groups[id];
      if (plan.split_step == posting.action.step && std::ranges::count(plan.members, rank_) != 0) {
        open_group(id);
      }
    }
  }
}

void Rank::check_success(const Posting& posting) {
  const Step& step = posting.step;
  const int postings = records_[posting.action.step].postings;
  if (!posting.is_correct()) complain("got wrong data from " + describe(step));
  if (posting.action.receives && postings != 2) complain("received a message that nobody sent");
  if (step.kind == Kind::barrier && postings != scenario_.world_of(step)) {
    complain("passed a barrier that others had not reached");
  }
}

void Rank::complain(const std::string& text) {
  stage_.complain(fmt::format("rank {} {}", rank_, text));
}

std::string Rank::describe_unfinished() const {
  std::string text;
  int lines = 0;
  for (const Posting& posting : postings_) {
    if (posting.finished || ++lines > 4) continue;
    text += fmt::format("\n  rank {}{}: {}", rank_, posting.action.receives ? " receives" : "",
                        describe(posting.step));
  }
  return text;
}

}  // namespace uvcoll::simulator
