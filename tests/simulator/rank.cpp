#include "simulator/rank.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace uvcoll::simulator {

Rank::Rank(SimulationState& state, FakeControlPlane& control, FakeHosts& hosts,
           std::vector<StepRecord>& records, int rank)
    : state_(state),
      scenario_(state.scenario),
      status_(at(state.ranks, rank)),
      control_(control),
      records_(records),
      rank_(rank),
      program_(at(scenario_.programs, rank)),
      network_(state, control, hosts, rank),
      engine_(network_, rank, scenario_.world, scenario_.options_of(rank),
              [](const std::string& /*warning*/) {}),
      groups_(scenario_.groups.size()) {
  if (is_culprit_of(Fault::Type::crash) || is_culprit_of(Fault::Type::stop)) {
    status_.bytes_left = scenario_.fault.at_byte;
  }
  if (!program_.empty()) computes_until_ = program_.front().delay;
  open_group(0);
  state.give_turn(rank);
}

bool Rank::is_culprit_of(Fault::Type type) const {
  return scenario_.fault.type == type && scenario_.fault.culprit == rank_;
}

bool Rank::is_delayed() const {
  return !gone_ && (state_.now < paused_until_ || (!awaited_ && state_.now < computes_until_));
}

bool Rank::can_run_program() const {
  return closing_ ? !engine_.busy() : awaited_ == nullptr && state_.now >= computes_until_;
}

bool Rank::wants_turn() const {
  return !gone_ && state_.now >= paused_until_ &&
         (status_.awake || tick_is_due_ || control_.waiting_for(rank_) != 0 || can_run_program());
}

void Rank::notice_time() {
  tick_is_due_ = engine_.busy();
  if (wants_turn()) state_.give_turn(rank_);
}

void Rank::take_turn() {
  Random& random = state_.random;
  if (!status_.awake && random.one_in(2) && engine_.advance()) {
    report("could have moved, though nothing that it slept on had come");
  }
  const bool has_mail = control_.waiting_for(rank_) != 0;
  if (!to_cancel_.empty() && random.one_in(6)) {
    try_cancelling();
  } else if (status_.awake && random.one_in(2)) {
    advance();
  } else if (can_run_program() && random.one_in(2)) {
    run_program();
  } else if (has_mail && !(tick_is_due_ && random.one_in(2))) {
    read_notices();
  } else if (std::exchange(tick_is_due_, false)) {
    engine_.tick(state_.now - std::exchange(last_tick_, state_.now));
    status_.awake = true;
  } else {
    status_.awake ? advance() : run_program();
  }

  // A board has no writes to count.
  if (network_.shared_memory() != nullptr && !gone_ && engine_.busy()) {
    status_.bytes_left -= std::min(status_.bytes_left, sizeof(Signature));
    status_.has_faulted = status_.has_faulted || status_.bytes_left == 0;
  }
  if (status_.has_faulted) {
    gone_ = true;
    if (is_culprit_of(Fault::Type::crash)) control_.report_crash(rank_);
    return;
  }
  collect();
  ++turns_;
  for (const Pause& pause : scenario_.conditions.pauses) {
    if (pause.rank == rank_ && pause.at_turn == turns_) paused_until_ = state_.now + pause.length;
  }
}

void Rank::read_notices() {
  const ControlMessage message = control_.take(rank_);
  if (message.link != nullptr) {
    network_.accept(message);
  } else {
    engine_.receive(message.from, message.notice);
  }
  status_.awake = true;
}

void Rank::advance() {
  if (state_.random.one_in(4) && engine_.advance(Sweep::lively)) return;
  if (!engine_.advance()) fall_asleep();
}

void Rank::fall_asleep() {
  status_.awake = false;
  ++status_.sleeps;
  waits_.clear();
  engine_.add_waits(waits_);
  engine_.arm();
  // A rank that has met an unexpected header leaves the rest unread until it knows why.
  const Fault::Type fault = scenario_.fault.type;
  const bool calls_differ = fault == Fault::Type::other_call ||
                            fault == Fault::Type::other_options ||
                            fault == Fault::Type::early_close;
  for (const LinkWait& wait : waits_) {
    if (!network_.arm(wait) && !calls_differ && !status_.has_faulted) {
      report(fmt::format("would spin: what it wants of rank {} is there", wait.link.peer));
    }
  }
}

void Rank::run_program() {
  ++state_.progress;
  status_.awake = true;
  if (next_action_ == program_.size()) {
    finish_program();
    return;
  }
  const Action& action = program_[next_action_++];
  // A split that has failed has opened no group.
  if (groups_[scenario_.steps[action.step].group]) post(action);
  if (next_action_ != program_.size()) computes_until_ = state_.now + program_[next_action_].delay;
}

void Rank::try_cancelling() {
  Posting& receive = *state_.random.among(to_cancel_);
  std::erase(to_cancel_, &receive);
  if (receive.finished) return;
  const bool was_unmatched = receive.received.source == Request::unmatched;
  const bool withdrawn = groups_[receive.step.group]->cancel(receive);
  if (withdrawn != was_unmatched) report("was told the wrong thing by cancel");
  if (!withdrawn) return;
  Action again = receive.action;
  again.awaited = &receive == awaited_;
  again.from_any = true;
  --again.cancels;
  status_.awake = true;
  post(again);
}

void Rank::finish_program() {
  to_cancel_.clear();
  status_.has_ended_program = true;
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
    if (!had_failed) control_.report_departure(rank_);
  } else if (std::exchange(closing_, true)) {
    gone_ = true;
    if (!engine_.failure()) control_.report_departure(rank_);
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
  if (step.room == 0 || !action.receives) ++record.postings;
  Group& group = *groups_[step.group];
  Posting& posting = postings_.emplace_back(scenario_, action, *record.exchange,
                                            group.members().rank, state_.random);
  FakeMemory* const memory = network_.shared_memory();
  if (memory != nullptr && !state_.random.one_in(3)) memory->share(posting.buffers());
  if (step.kind == Kind::split) record.boards[rank_] = engine_.reserve_board();
  if (action.awaited) awaited_ = &posting;
  if (action.cancels != 0) to_cancel_.push_back(&posting);
  if (!engine_.busy()) last_tick_ = state_.now;
  engine_.post(group, posting);
}

void Rank::open_group(std::size_t id) {
  const GroupPlan& plan = scenario_.groups[id];
  std::vector<BoardAddress> boards;
  for (const int member : plan.members) {
    if (id != GroupMembers::whole_job) boards.push_back(records_[plan.split_step].boards[member]);
  }
  groups_[id] = engine_.open_group(id, plan.members, boards);
  // Or a server would wait for a stopped rank for ever.
  if (scenario_.is_race) groups_[id]->members().timeout = scenario_.options.op_timeout;
}

void Rank::collect() {
  for (RequestQueue& finished = engine_.finished(); !finished.empty();) {
    auto& posting = static_cast<Posting&>(finished.pop());
    ++state_.progress;
    if (std::exchange(posting.finished, true)) {
      report("finished twice: " + describe(posting.step));
      return;
    }
    if (&posting == awaited_) awaited_ = nullptr;
    posting.failure ? check_nobody_can_send(posting) : check_success(posting);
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

/// Of the receives that one sender's messages have matched, the n-th to be posted has the n-th.
void Rank::identify_message(Posting& receive) {
  const int source = receive.received.source;
  if (!receive.action.from_any && source != receive.step.root) report("mistook the sender");
  std::size_t earlier = 0;
  for (auto other = postings_.begin(); &*other != &receive; ++other) {
    earlier += other->action.receives && other->step.tag == receive.step.tag &&
                       other->received.source == source
                   ? 1U
                   : 0U;
  }
  for (std::size_t i = 0; i != scenario_.steps.size(); ++i) {
    const Step& sent = scenario_.steps[i];
    if (sent.room == 0 || sent.tag != receive.step.tag || sent.root != source || earlier-- != 0)
      continue;
    if (records_[i].postings == 0) break;
    receive.expect(records_[i].exchange->inputs[0]);
    return;
  }
  report("received a message twice, or one that nobody sent");
}

void Rank::check_nobody_can_send(const Posting& receive) {
  if (!receive.action.from_any ||
      receive.failure->message.find("no other rank can send") == std::string::npos)
    return;
  for (const int other : scenario_.members_of(receive.step)) {
    if (other != rank_ && !at(state_.ranks, other).has_ended_program)
      report("gave up on a rank that could still send");
  }
}

void Rank::check_success(Posting& posting) {
  const Step& step = posting.step;
  const bool races = posting.action.receives && step.room != 0;
  if (races) identify_message(posting);
  const int postings = records_[posting.action.step].postings;
  if (!posting.is_correct()) report("got wrong data from " + describe(step));
  if (posting.action.receives && !races && postings != 2)
    report("received a message that nobody sent");
  if (step.kind == Kind::barrier && postings != scenario_.world_of(step)) {
    report("passed a barrier that others had not reached");
  }
}

void Rank::report(const std::string& text) {
  state_.report(fmt::format("rank {} {}", rank_, text));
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
