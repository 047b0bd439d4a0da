#include "simulator/simulation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "simulator/outcome_check.hpp"
#include "simulator/rank.hpp"
#include "support/processors.hpp"

namespace uvcoll::simulator {

namespace {

/// How long a fault may go unreported, beyond timeouts and the latency of notices.
constexpr Duration longest_silence{1000};
/// Proof of a deadlock takes two rounds of queries, and those for warnings may come between them.
constexpr int most_hops = 12;
constexpr std::size_t most_idle_turns_per_pair = 100'000;

class Simulation {
 public:
  Simulation(const Scenario& scenario, std::uint64_t seed)
      : scenario_(scenario),
        state_(scenario, seed),
        control_(state_),
        hosts_(scenario),
        records_(scenario.steps.size()) {
    for (int rank = 0; rank != scenario.world; ++rank) {
      ranks_.emplace_back(state_, control_, hosts_, records_, rank);
    }
  }

  Report run() {
    while (state_.first_problem.empty() && !is_over()) {
      if (state_.runnable.empty() || state_.random.one_in(scenario_.conditions.haste_odds)) {
        pass_time();
      } else {
        run_one_rank();
      }
      watch_for_hang();
    }
    if (state_.first_problem.empty())
      state_.report(find_wrong_ending(state_, ranks_, control_.cause()));
    Report report{std::move(state_.first_problem), std::nullopt, scenario_.world};
    if (control_.cause()) report.failure = control_.cause()->type;
    return report;
  }

 private:
  [[nodiscard]] bool is_over() const {
    return state_.runnable.empty() && control_.idle() && std::ranges::all_of(ranks_, &Rank::gone);
  }

  void run_one_rank() {
    const std::size_t place = state_.random.below(state_.runnable.size());
    const int chosen = state_.runnable[place];
    Rank& rank = at(ranks_, chosen);
    while (rank.wants_turn()) {
      rank.take_turn();
      if (state_.random.one_in(scenario_.conditions.switch_odds)) break;
    }
    ++idle_turns_;
    if (rank.wants_turn()) return;
    at(state_.ranks, chosen).listed = false;
    state_.runnable[place] = state_.runnable.back();
    state_.runnable.pop_back();
  }

  void pass_time() {
    if (std::ranges::any_of(ranks_, &Rank::is_delayed)) {
      silence_ = {};
    } else if (state_.runnable.empty()) {
      silence_ += Watchdog::period;
    }
    state_.now += Watchdog::period;
    control_.deliver_due();
    for (Rank& rank : ranks_) rank.notice_time();
  }

  void watch_for_hang() {
    if (std::exchange(progress_, state_.progress) != state_.progress) {
      silence_ = {};
      idle_turns_ = 0;
    }
    const Duration allowed =
        longest_silence + scenario_.options.op_timeout + (most_hops * scenario_.conditions.latency);
    if (silence_ <= allowed &&
        idle_turns_ <= most_idle_turns_per_pair * ranks_.size() * ranks_.size()) {
      return;
    }
    std::string text = silence_ > allowed ? "a hang" : "a busy loop";
    for (const Rank& rank : ranks_) text += rank.describe_unfinished();
    state_.report(text);
  }

  const Scenario& scenario_;
  SimulationState state_;
  FakeControlPlane control_;
  FakeHosts hosts_;
  std::vector<StepRecord> records_;
  std::deque<Rank> ranks_;

  std::uint64_t progress_ = 0;
  Duration silence_{};
  std::size_t idle_turns_ = 0;
};

}  // namespace

Report simulate(std::uint64_t seed, Repertoire repertoire) {
  const Scenario scenario = make_scenario(seed, repertoire);
  const AsIfOn processor(processors.at(scenario.programs.front().size() % processors.size()));
  Report report = Simulation(scenario, seed).run();
  if (!report.first_problem.empty()) {
    report.first_problem = fmt::format("{}\n{}", describe(scenario), report.first_problem);
  }
  return report;
}

}  // namespace uvcoll::simulator
