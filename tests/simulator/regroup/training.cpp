#include "simulator/regroup/training.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/validation.hpp"

namespace uvcoll::simulator::regroup {

namespace {

constexpr int steps_without_failure = 2;
constexpr int most_turns_per_call = 20'000;

Scenario scenario_of(const Fate& fate, const Roster& roster) {
  Scenario scenario;
  scenario.world = roster.size();
  scenario.programs.resize(roster.origins.size());
  scenario.conditions = fate.links;
  if (fate.shares_memory) scenario.hosts.resize(roster.origins.size());
  return scenario;
}

/// Unlike that of any other process, generation or model, so that a sum shows what went into it.
Model gradient_of(int origin, int generation, const Model& model) {
  Random random = Random(0).fork(origin).fork(generation).fork(model.front());
  Model gradient = model;
  for (std::int64_t& value : gradient) value = random.fork(value).below(1 << 30) + random.below(9);
  return gradient;
}

Model sum_of_gradients(const Roster& roster, const Model& model) {
  Model sum(model.size());
  for (const int origin : roster.origins) {
    std::ranges::transform(sum, gradient_of(origin, roster.generation, model), sum.begin(),
                           std::plus());
  }
  return sum;
}

}  // namespace

Job::Job(World& world, const Roster& roster)
    : scenario(scenario_of(world.fate, roster)),
      state(scenario, world.random.next()),
      control(state),
      hosts(scenario) {}

Trainer::Trainer(World& world, const Roster& roster, Job& job, int rank, Model& model)
    : world_(world),
      roster_(roster),
      job_(job),
      rank_(rank),
      model_(model),
      input_(model.size()),
      output_(model.size()),
      network_(job.state, job.control, job.hosts, rank),
      engine_(network_, rank, roster.size(), world.fate.options,
              [](const std::string& /*warning*/) {}) {
  std::vector<int> ranks(roster.origins.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  group_ = engine_.open_group(GroupMembers::whole_job, std::move(ranks));
  job.furthest_step = std::max(job.furthest_step, model.front());
  check_replica();
}

Trainer::Status Trainer::take_turn() {
  if (!request_) post();
  while (job_.control.waiting_for(rank_) != 0 && !world_.random.one_in(3)) {
    const ControlMessage message = job_.control.take(rank_);
    message.link != nullptr ? network_.accept(message)
                            : engine_.receive(message.from, message.notice);
  }
  engine_.advance();
  if (!job_.state.first_problem.empty()) report("found that " + job_.state.first_problem);
  if (++turns_ == most_turns_per_call) report("hangs in a call");
  if (engine_.finished().empty()) return Status::training;

  const SharedFailure failure = engine_.finished().pop().failure;
  request_.reset();
  if (input_ != input_as_posted_) report("had its input changed by a call");
  std::ranges::fill(input_, -1);  // A peer that still read it would get a wrong sum.
  if (failure) {
    if (failure->message != "rank 0 was killed") report("failed by itself: " + failure->message);
    world_.see(Sight::failed_call);
    return Status::failed;
  }
  use_result();
  const bool is_done = roster_.generation >= world_.fate.failures &&
                       model_.front() == job_.furthest_step + steps_without_failure;
  return is_done ? Status::finished : Status::training;
}

void Trainer::post() {
  Call call{Kind::all_reduce,
            element_of<std::int64_t>(),
            {input_.data(), input_.size()},
            {output_.data(), output_.size()}};
  switch (task_) {
    case Task::find_furthest:
      std::ranges::fill(input_, (model_.front() * roster_.size()) + rank_);
      call.op = Op::max;
      break;
    case Task::take_model:
      // Into a copy, since a broadcast that fails may leave half a model.
      std::ranges::copy(model_, output_.begin());
      call.kind = Kind::broadcast;
      call.in.data = output_.data();
      call.peer = furthest_rank_;
      break;
    case Task::step:
      std::ranges::copy(gradient_of(at(roster_.origins, rank_), roster_.generation, model_),
                        input_.begin());
      break;
  }
  input_as_posted_ = input_;
  turns_ = 0;
  validate(call, rank_, roster_.size());
  request_.emplace().assign(call, nullptr);
  engine_.post(*group_, *request_);
}

void Trainer::use_result() {
  switch (task_) {
    case Task::find_furthest:
      furthest_rank_ = static_cast<int>(output_.front() % roster_.size());
      task_ = Task::take_model;
      return;
    case Task::take_model:
      if (output_.front() != job_.furthest_step) report("took a model that is not the furthest");
      if (output_ != model_) world_.see(Sight::caught_up);
      model_ = output_;
      task_ = Task::step;
      break;
    case Task::step:
      if (output_ != sum_of_gradients(roster_, model_)) report("got a wrong sum");
      ++model_.front();
      for (std::size_t i = 1; i != model_.size(); ++i) model_[i] += output_[i];
      break;
  }
  check_replica();
}

void Trainer::check_replica() {
  if (job_.replicas.try_emplace(model_.front(), model_).first->second != model_) {
    report(fmt::format("differs from another replica after {} steps", model_.front()));
  }
}

void Trainer::report(const std::string& text) {
  world_.report(roster_, fmt::format("{} {}", at(roster_.origins, rank_), text));
}

}  // namespace uvcoll::simulator::regroup
