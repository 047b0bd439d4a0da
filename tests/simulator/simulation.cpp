#include "simulator/simulation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "simulator/rank.hpp"
#include "simulator/verdict.hpp"

namespace uvcoll::simulator {

namespace {

/// How long a fault may go unreported, beyond timeouts and the latency of notices.
constexpr Duration longest_silence{1000};
/// Proof of a deadlock takes two censuses, and those for warnings may come between them.
constexpr int most_hops = 12;
constexpr std::size_t most_idle_turns_per_pair = 100'000;

class Simulation {
 public:
  Simulation(const Scenario& scenario, std::uint64_t seed)
      : scenario_(scenario),
        stage_(scenario, seed),
        post_(stage_),
        records_(scenario.steps.size()) {
    for (int rank = 0; rank != scenario.world; ++rank) {
      ranks_.emplace_back(stage_, post_, records_, rank);
    }
  }

  Report run() {
    while (stage_.complaint.empty() && !is_over()) {
      if (stage_.agenda.empty() || stage_.random.one_in(scenario_.conditions.haste_odds)) {
        pass_time();
      } else {
        run_one_rank();
      }
      watch_for_hang();
    }
    if (stage_.complaint.empty()) stage_.complain(find_wrong_ending(stage_, ranks_, post_.cause()));
    Report report{std::move(stage_.complaint), std::nullopt, scenario_.world};
    if (post_.cause()) report.failure = post_.cause()->type;
    return report;
  }

 private:
  [[nodiscard]] bool is_over() const {
    return stage_.agenda.empty() && post_.idle() && std::ranges::all_of(ranks_, &Rank::gone);
  }

  void run_one_rank() {
    const std::size_t place = stage_.random.below(stage_.agenda.size());
    const int chosen = stage_.agenda[place];
    Rank& rank = at(ranks_, chosen);
    while (rank.wants_turn()) {
      rank.take_turn();
      if (stage_.random.one_in(scenario_.conditions.switch_odds)) break;
    }
    ++idle_turns_;
    if (rank.wants_turn()) return;
    at(stage_.seats, chosen).listed = false;
    stage_.agenda[place] = stage_.agenda.back();
    stage_.agenda.pop_back();
  }

  void pass_time() {
    if (std::ranges::any_of(ranks_, &Rank::is_dawdling)) {
      silence_ = {};
    } else if (stage_.agenda.empty()) {
      silence_ += Watchdog::period;
    }
    stage_.now += Watchdog::period;
    post_.deliver_due();
    for (Rank& rank : ranks_) rank.notice_time();
  }

  void watch_for_hang() {
    if (std::exchange(progress_, stage_.progress) != stage_.progress) {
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
    stage_.complain(text);
  }

  const Scenario& scenario_;
  Stage stage_;
  PostOffice post_;
  std::vector<StepRecord> records_;
  std::deque<Rank> ranks_;

  std::uint64_t progress_ = 0;
  Duration silence_{};
  std::size_t idle_turns_ = 0;
};

}  // namespace

Report simulate(std::uint64_t seed) {
  const Scenario scenario = make_scenario(seed);
  Report report = Simulation(scenario, seed).run();
  if (!report.complaint.empty()) {
    report.complaint = fmt::format("{}\n{}", describe(scenario), report.complaint);
  }
  return report;
}

}  // namespace uvcoll::simulator
