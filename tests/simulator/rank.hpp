#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "simulator/fake_network.hpp"
#include "simulator/posting.hpp"

namespace uvcoll::simulator {

/// What the ranks of a run have made of one step so far.
struct StepRecord {
  std::optional<Exchange> exchange;
  int postings = 0;
  std::map<int, BoardAddress> boards;  // For a split, by rank.
};

/// A process: a production engine, the program that posts to it and the loop that drives it.
class Rank {
 public:
  Rank(SimulationState& state, FakeControlPlane& control, FakeHosts& hosts,
       std::vector<StepRecord>& records, int rank);

  /// Does one thing, of those that a real loop might do next.
  void take_turn();
  [[nodiscard]] bool wants_turn() const;
  void notice_time();

  [[nodiscard]] bool gone() const { return gone_; }
  /// Whether it is away for a while of its own accord, so that others may have to wait.
  [[nodiscard]] bool is_delayed() const;

  [[nodiscard]] const FakeNetwork& network() const { return network_; }
  [[nodiscard]] const std::deque<Posting>& postings() const { return postings_; }
  [[nodiscard]] std::string describe_unfinished() const;

 private:
  [[nodiscard]] bool is_culprit_of(Fault::Type type) const;
  [[nodiscard]] bool can_run_program() const;
  void run_program();
  void post(Action action);
  void open_group(std::size_t id);
  void finish_program();
  void read_notices();
  void advance();
  void fall_asleep();
  void collect();
  void try_cancelling();
  void identify_message(Posting& receive);
  void check_success(Posting& posting);
  void check_nobody_can_send(const Posting& receive);
  void report(const std::string& text);

  SimulationState& state_;
  const Scenario& scenario_;
  SimulationState::RankStatus& status_;
  FakeControlPlane& control_;
  std::vector<StepRecord>& records_;
  int rank_;
  const std::vector<Action>& program_;

  FakeNetwork network_;
  std::deque<Posting> postings_;
  Engine engine_;
  std::vector<std::shared_ptr<Group>> groups_;
  std::vector<LinkWait> waits_;

  std::vector<Posting*> to_cancel_;
  std::size_t next_action_ = 0;
  const Posting* awaited_ = nullptr;
  bool closing_ = false;
  bool gone_ = false;
  int turns_ = 0;
  bool tick_is_due_ = false;
  Duration last_tick_{};
  Duration computes_until_{};
  Duration paused_until_{};
};

}  // namespace uvcoll::simulator
