#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.hpp"
#include "simulator/fake_network.hpp"
#include "simulator/regroup/world.hpp"

namespace uvcoll::simulator::regroup {

/// The number of steps taken, and then the weights.
using Model = std::vector<std::int64_t>;

/// The links of one generation, and what its ranks' results are checked against.
struct Job {
  Job(World& world, const Roster& roster);

  /// Tells every rank, each of which may get a little further before it listens.
  void fail() { control.report_crash(0); }
  [[nodiscard]] bool has_failed() const { return control.cause().has_value(); }

  Scenario scenario;
  SimulationState state;
  FakeControlPlane control;
  FakeHosts hosts;

  std::int64_t furthest_step = 0;          // Of the models that its ranks came with.
  std::map<std::int64_t, Model> replicas;  // By step.
};

/// One rank's training loop in one generation, on a production engine. It begins by finding the
/// furthest rank and taking its model.
class Trainer {
 public:
  enum class Status : std::uint8_t { training, finished, failed };

  Trainer(World& world, const Roster& roster, Job& job, int rank, Model& model);

  Status take_turn();

 private:
  enum class Task : std::uint8_t { find_furthest, take_model, step };

  void post();
  void use_result();
  void check_replica();
  void report(const std::string& text);

  World& world_;
  const Roster& roster_;
  Job& job_;
  int rank_;
  Model& model_;

  Task task_ = Task::find_furthest;
  int furthest_rank_ = 0;
  int turns_ = 0;
  Model input_;
  Model input_as_posted_;
  Model output_;
  std::optional<Request> request_;

  FakeNetwork network_;
  Engine engine_;
  std::shared_ptr<Group> group_;
};

}  // namespace uvcoll::simulator::regroup
