#pragma once

#include <map>
#include <optional>
#include <utility>
#include <uvcoll/detail/codec.hpp>
#include <vector>

#include "engine/failure.hpp"
#include "simulator/fake_link.hpp"
#include "simulator/fake_memory.hpp"
#include "transport/network.hpp"

namespace uvcoll::simulator {

/// A notice, or the offer of a link.
struct ControlMessage {
  int from;
  int to;
  Encoded notice{};
  FakeLink* link = nullptr;
  LinkId link_id{};  // As its reader knows it.
};

/// The control channels of a whole job, and the supervisor at their centre.
class FakeControlPlane {
 public:
  explicit FakeControlPlane(SimulationState& state);

  void send(ControlMessage message);
  /// Moves what is due by now to its receivers' queues.
  void deliver_due();
  [[nodiscard]] bool idle() const { return in_transit_.empty(); }
  [[nodiscard]] std::size_t waiting_for(int rank) const { return at(queues_, rank).size(); }
  /// From any sender, but in order for each, and from the supervisor only after what preceded it.
  ControlMessage take(int rank);

  void report_crash(int rank);
  void report_departure(int rank);
  /// The first failure that the supervisor heard of.
  [[nodiscard]] const std::optional<Failure>& cause() const { return cause_; }

 private:
  [[nodiscard]] Duration latency(int from, int to) const;
  void arrive(ControlMessage message);
  void tell_all(const Encoded& notice);

  SimulationState& state_;
  Random latencies_;
  std::multimap<Duration, ControlMessage> in_transit_;
  std::vector<std::vector<ControlMessage>> queues_;
  std::optional<Failure> cause_;
};

/// One rank's view of the network.
class FakeNetwork final : public Network {
 public:
  FakeNetwork(SimulationState& state, FakeControlPlane& control, FakeHosts& hosts, int rank)
      : state_(state), control_(control), rank_(rank) {
    if (!state.scenario.hosts.empty()) memory_.emplace(state, hosts, rank);
  }

  StreamWriter& writer(const LinkId& link) override;
  StreamReader* reader(const LinkId& link) override;
  void release(GroupId group) override;
  void cancel_zero_copy() override;
  FakeMemory* shared_memory() override { return memory_ ? &*memory_ : nullptr; }
  [[nodiscard]] bool share_memory(int rank, int other) const override {
    return memory_ && at(state_.scenario.hosts, rank) == at(state_.scenario.hosts, other);
  }
  [[nodiscard]] bool is_remote(int rank) const override {
    return memory_ && !share_memory(rank_, rank);
  }
  [[nodiscard]] std::size_t shared_link_window() const override {
    return state_.scenario.conditions.shared_link_window;
  }
  void send_notice(int rank, Bytes notice) override;
  [[nodiscard]] bool backed_up(int rank) const override;

  void accept(const ControlMessage& offer) { readers_.emplace(offer.link_id, offer.link); }
  /// False if what it waits for is there already.
  bool arm(const LinkWait& wait);
  /// The ranks that must read before this one can write on in a group's collectives.
  [[nodiscard]] std::vector<int> blocked_by(GroupId group) const;

 private:
  void send(ControlMessage message);

  SimulationState& state_;
  FakeControlPlane& control_;
  int rank_;
  std::optional<FakeMemory> memory_;
  std::map<LinkId, FakeLink> writers_;  // They outlive their release, as what was written does.
  std::map<LinkId, FakeLink*> readers_;
};

}  // namespace uvcoll::simulator
