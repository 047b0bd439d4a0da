#include <algorithm>
#include <span>

#include "collectives/signature.hpp"
#include "simulator/oracle.hpp"
#include "simulator/scenario.hpp"

namespace uvcoll::simulator {

namespace {

class FaultInjector {
 public:
  FaultInjector(Scenario& scenario, Random& random)
      : scenario_(scenario),
        random_(random),
        fault_(scenario.fault),
        program_(at(scenario.programs, fault_.culprit)) {}

  /// False if the scenario gives this fault no chance, and then it is unchanged.
  bool inject(Fault::Type type) {
    switch (type) {
      case Fault::Type::none: break;
      case Fault::Type::stop: use_timeout(); [[fallthrough]];
      case Fault::Type::crash: choose_byte(); break;
      case Fault::Type::early_close: close_early(); break;
      case Fault::Type::early_exit: exit_early(); break;
      case Fault::Type::other_call: return alter_call();
      case Fault::Type::other_options: fault_.must_fail = true; break;
      case Fault::Type::unfit_receive: return alter_receive();
      case Fault::Type::unmatched_message: leave_unmatched(); break;
      case Fault::Type::circular_wait: wait_in_a_cycle(); break;
    }
    return true;
  }

 private:
  [[nodiscard]] const Step& step_of(const Action& action) const {
    return scenario_.steps[action.step];
  }

  [[nodiscard]] bool is_shared_collective(const Action& action) const {
    const Step& step = step_of(action);
    return step.kind <= Kind::split && scenario_.world_of(step) > 1;
  }

  template <class Suits>
  Action* choose_action(Suits suits) {
    std::vector<Action*> suitable;
    for (Action& action : program_) {
      if (suits(action)) suitable.push_back(&action);
    }
    if (suitable.empty()) return nullptr;
    // In a long run, only an early call can be forgotten by the time that it matters.
    if (scenario_.long_run && !random_.one_in(4)) suitable.resize(3);
    return random_.among(suitable);
  }

  void replace_step(Action& action, const Step& step) {
    scenario_.steps.push_back(step);
    action.step = scenario_.steps.size() - 1;
  }

  /// Nothing but the fault may then take as long as the timeout.
  void use_timeout() {
    scenario_.options.op_timeout = Duration(random_.between(100, 600));
    scenario_.conditions.haste_odds = 0;
    scenario_.conditions.latency = {};
    scenario_.conditions.pauses.clear();
    for (std::vector<Action>& program : scenario_.programs) {
      for (Action& action : program) action.delay = {};
    }
  }

  void choose_byte() {
    std::size_t estimate = sizeof(Signature);
    for (const Action& action : program_) {
      estimate += sizeof(Signature) + (step_of(action).count * step_of(action).element.bytes);
    }
    fault_.at_byte = random_.below(estimate * random_.pick<std::size_t>({1, 1, 3}));
  }

  void close_early() {
    const std::size_t kept = random_.below(program_.size());
    fault_.must_fail = std::ranges::any_of(std::span(program_).subspan(kept), [&](auto& action) {
      return is_shared_collective(action);
    });
    program_.resize(kept);
  }

  void exit_early() {
    if (!random_.one_in(3)) {
      program_.resize(random_.below(program_.size() + 1));
      return;
    }
    // It finishes every call and skips only its close, which loses nothing but buffered messages.
    fault_.may_fail = std::ranges::any_of(
        program_, [&](const Action& action) { return step_of(action).kind == Kind::send; });
    if (fault_.may_fail) return;
    for (Action& action : program_) action.awaited = true;
  }

  Step altered(Step step) {
    const int world = scenario_.world_of(step);
    step.values = random_.next();
    if (has_root(step.kind) && (scenario_.long_run || random_.one_in(2))) {
      step.root = (step.root + random_.between(1, world - 1)) % world;
    } else if (step.kind == Kind::barrier || step.shaped || random_.one_in(4)) {
      const Kind kind = random_.pick({Kind::all_reduce, Kind::broadcast, Kind::gather});
      step = {.kind = kind == step.kind ? Kind::all_gather : kind,
              .group = step.group,
              .element = element_of(DType::int32),
              .count = random_.below<std::size_t>(8),
              .values = step.values};
    } else if (step.kind == Kind::reduce_scatter && scenario_.has_later_calls &&
               random_.one_in(3)) {
      const std::vector<Bounds> before = chunks_of(step, world);
      while (chunks_of(step, world) == before) step.layout = random_.next();
    } else if (!step.owning && random_.one_in(2)) {
      // By a multiple of the world, so that every rank's chunk differs.
      step.count += static_cast<std::size_t>(world * (random_.one_in(16) ? 2000 / world : 1));
    } else if (!reduces(step.kind) && random_.one_in(2)) {
      step.owning = !step.owning;
      if (step.kind == Kind::scatter) step.layout = 0;
    } else if (reduces(step.kind) && step.op != custom_op && random_.one_in(2)) {
      step.op = step.op == Op::sum ? Op::max : Op::sum;
    } else {
      step.element = element_of(step.element.type == DType::int32 ? DType::uint32 : DType::int32);
      if (step.op == Op::mean || step.op == custom_op) step.op = Op::sum;
    }
    return step;
  }

  bool alter_call() {
    Action* first = choose_action([&](const Action& action) {
      return is_shared_collective(action) && step_of(action).kind != Kind::split;
    });
    if (first == nullptr) return false;
    const Step step = altered(step_of(*first));
    const bool keeps_it_up = scenario_.long_run && random_.one_in(2);
    for (Action& action : std::span(first, keeps_it_up ? &program_.back() + 1 : first + 1)) {
      replace_step(action, step);
    }
    if (scenario_.long_run && random_.one_in(2)) {
      scenario_.conditions.pauses.back().rank = fault_.culprit;  // So that it is outrun.
    }
    fault_.group = step.group;
    fault_.must_fail = true;
    return true;
  }

  bool alter_receive() {
    Action* receive = choose_action(
        [&](const Action& action) { return action.receives && !step_of(action).shaped; });
    if (receive == nullptr) return false;
    Step step = step_of(*receive);
    step.element = element_of(step.element.type == DType::int8 ? DType::uint8 : DType::int8);
    replace_step(*receive, step);
    fault_.must_fail = true;
    return true;
  }

  /// Ends the program of `rank` with a call that `peer` never matches.
  void add_stray(int rank, int peer, bool receives, bool awaited) {
    scenario_.steps.push_back({.kind = Kind::send,
                               .element = element_of(DType::int64),
                               .count = receives ? 1 : (8 * KiB) + 1,
                               .root = receives ? peer : rank,
                               .receiver = receives ? rank : peer,
                               .tag = INT32_MAX - rank});
    at(scenario_.programs, rank).push_back({scenario_.steps.size() - 1, receives, awaited});
  }

  void leave_unmatched() {
    fault_.other = random_.below(scenario_.world);
    const bool receives = !random_.one_in(3);
    const bool to_itself = fault_.other == fault_.culprit;
    add_stray(fault_.other, fault_.culprit, receives, !to_itself && random_.one_in(2));
    if (!to_itself && random_.one_in(3)) {
      add_stray(fault_.culprit, fault_.other, random_.one_in(2), false);
    }
    fault_.must_fail = !receives;
  }

  void wait_in_a_cycle() {
    use_timeout();
    fault_.other = (fault_.culprit + random_.between(1, scenario_.world - 1)) % scenario_.world;
    add_stray(fault_.other, fault_.culprit, random_.one_in(2), true);
    add_stray(fault_.culprit, fault_.other, random_.one_in(2), true);
    fault_.must_fail = true;
  }

  Scenario& scenario_;
  Random& random_;
  Fault& fault_;
  std::vector<Action>& program_;
};

}  // namespace

void inject_fault(Scenario& scenario, Random& random) {
  using enum Fault::Type;
  if (random.one_in(3)) return;
  const Fault::Type type =
      scenario.is_race ? random.pick({none, none, crash, stop, early_close, early_exit})
      : scenario.long_run
          ? random.pick({other_call, other_call, other_call, early_close, early_exit})
          : random.pick({crash, crash, stop, early_close, early_close, early_exit, early_exit,
                         other_call, other_call, other_call, other_call, other_options,
                         unfit_receive, unmatched_message, circular_wait});
  scenario.fault.culprit = random.below(scenario.world);
  if (FaultInjector(scenario, random).inject(type)) scenario.fault.type = type;
}

}  // namespace uvcoll::simulator
