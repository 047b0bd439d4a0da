#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "base/clock.hpp"
#include "transport/control/courier.hpp"
#include "transport/control/frames.hpp"

namespace uvcoll::detail {

/// A rank's parent and children in the tree that joins all ranks.
std::vector<int> relatives_of(int rank, int world);

/// Passes parcels along the tree, in a job that has no supervisor to do it.
///
/// A rank keeps a parcel until the next one has sent a receipt. If that one has left, or sends none
/// in time, a `Courier` takes the parcel straight to its address.
class Relay {
 public:
  enum class Reach : std::uint8_t { no_channel, channel, left, lost };

  struct Hooks {
    std::function<Reach(int rank)> reach_of;
    /// On the channel to that rank.
    std::function<void(int rank, Bytes parcels)> send;
    /// A rank that this one wrote to has left.
    std::function<void(int rank)> on_departure;
    std::function<bool(int rank)> dial_remote;
  };

  Relay(JobId job, int rank, int world, Hooks hooks);

  void send(Parcel parcel);
  /// The same, but it waits for `service`, so that many go in one frame.
  void take(Parcel parcel);
  /// Sees to it that this rank's relatives hear of a failure, or else theirs.
  void spread(Bytes failure);
  /// That rank knows of the failure, and spreads it itself.
  void note_failed(int rank) { failed_.insert(rank); }
  void on_receipt(int rank);

  void service();
  /// Whether `service` has a deadline to keep. A rank that is stopped keeps nobody busy for long.
  [[nodiscard]] bool busy() const;
  Courier& courier() noexcept { return courier_; }

 private:
  /// One frame at a time is on its way to a rank, so that a stopped one's socket never fills.
  struct Hop {
    std::vector<Parcel> sent;
    std::deque<Parcel> waiting;
    Deadline receipt_due;
    bool silent = false;  // Its receipt is overdue.
  };

  [[nodiscard]] int next_towards(int rank) const;
  void pass_on();
  void send_frame(int rank, Hop& hop) const;
  void turn_back(const Parcel& parcel);
  void go_around(const Parcel& parcel);

  int rank_;
  int world_;
  Hooks hooks_;
  Courier courier_;
  std::map<int, Hop> hops_;
  std::set<int> failed_;
  std::set<int> detours_;  // The ranks to which a courier has taken the failure.
};

}  // namespace uvcoll::detail
