#pragma once

#include <map>
#include <optional>
#include <utility>
#include <uvcoll/detail/codec.hpp>
#include <vector>

#include "engine/failure.hpp"
#include "simulator/fake_link.hpp"
#include "transport/network.hpp"

namespace uvcoll::simulator {

/// A notice, or the offer of a link.
struct Parcel {
  int from;
  int to;
  Encoded notice{};
  FakeLink* link = nullptr;
  LinkId link_id{};  // As its reader knows it.
};

/// The control channels of a whole job, and the supervisor at their centre.
class PostOffice {
 public:
  explicit PostOffice(Stage& stage);

  void send(Parcel parcel);
  /// Moves what is due by now to its receivers' boxes.
  void deliver_due();
  [[nodiscard]] bool idle() const { return in_transit_.empty(); }
  [[nodiscard]] std::size_t waiting_for(int rank) const { return at(boxes_, rank).size(); }
  /// From any sender, but in order for each, and from the supervisor only after what preceded it.
  Parcel take(int rank);

  void report_crash(int rank);
  void report_departure(int rank);
  /// The first failure that the supervisor heard of.
  [[nodiscard]] const std::optional<Failure>& cause() const { return cause_; }

 private:
  [[nodiscard]] Duration latency(int from, int to) const;
  void arrive(Parcel parcel);
  void tell_all(const Encoded& notice);

  Stage& stage_;
  Random latencies_;
  std::multimap<Duration, Parcel> in_transit_;
  std::vector<std::vector<Parcel>> boxes_;
  std::optional<Failure> cause_;
};

/// One rank's view of the network.
class FakeNetwork final : public Network {
 public:
  FakeNetwork(Stage& stage, PostOffice& post, int rank) : stage_(stage), post_(post), rank_(rank) {}

  StreamWriter& writer(const LinkId& link) override;
  StreamReader* reader(const LinkId& link) override;
  void release(GroupId group) override;
  void take_back_loans() override;
  void tell(int rank, Bytes notice) override;
  [[nodiscard]] bool backed_up(int rank) const override;

  void accept(const Parcel& offer) { readers_.emplace(offer.link_id, offer.link); }
  /// False if what it waits for is there already.
  bool arm(const LinkWait& wait);
  /// The ranks that must read before this one can write on in a group's collectives.
  [[nodiscard]] std::vector<int> blocked_by(GroupId group) const;

 private:
  void send(Parcel parcel);

  Stage& stage_;
  PostOffice& post_;
  int rank_;
  std::map<LinkId, FakeLink> writers_;  // They outlive their release, as what was written does.
  std::map<LinkId, FakeLink*> readers_;
};

}  // namespace uvcoll::simulator
