#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/failure.hpp"
#include "engine/group_members.hpp"
#include "engine/timeouts.hpp"

namespace uvcoll::detail {

/// Something that progresses by itself: a group's collectives, its messages with one peer, or its
/// receives from any.
class Activity {
 public:
  /// The watchdog's notes on an activity that may have stopped moving.
  struct Stall {
    std::optional<std::uint64_t> progress;
    Duration length{};
    Duration next_query{};
    Duration last_warning{};
    Duration next_census{};
    std::optional<Duration> limit{};
  };

  explicit Activity(GroupMembers& members) : members_(members) {}
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  virtual ~Activity() = default;

  struct Step {
    bool moved;
    bool busy;  // There is more to do.
  };

  /// Does a bounded amount of what can be done without waiting.
  virtual Step advance() = 0;
  /// Adds what the latest `advance` stopped at.
  virtual void add_waits(std::vector<LinkWait>& waits) const = 0;
  /// Asks to be woken for what of that is not a link. Look once more before sleeping.
  virtual void arm() {}
  /// Whether all ranks of the node but those that it waits for have done their part of this step.
  [[nodiscard]] virtual bool gathers() const { return false; }
  /// Finishes every request with `failure`.
  virtual void abandon(const SharedFailure& failure) = 0;

  // For diagnosis.

  /// Whether a request depends on a peer, as opposed to work that nobody waits for.
  [[nodiscard]] virtual bool pending() const = 0;
  /// Grows whenever anything moves.
  [[nodiscard]] virtual std::uint64_t progress() const = 0;
  /// The call in hand, or else the last one.
  [[nodiscard]] virtual std::string describe() const = 0;
  /// The number of the collective in hand, or 0.
  [[nodiscard]] virtual std::uint64_t sequence() const { return 0; }
  /// How long what is pending may go without progress, if a call has `usual` unless it says
  /// otherwise.
  [[nodiscard]] virtual Duration timeout(Duration usual) const { return usual; }
  /// For a wait that any one of its peers can end: a job-wide rank that may yet do so.
  [[nodiscard]] virtual std::optional<int> witness() const { return std::nullopt; }
  /// Called while nothing moves. Gives up on peers that are known never to come.
  virtual void on_stalled() = 0;

  [[nodiscard]] const GroupMembers& members() const noexcept { return members_; }

  Stall stall;

  // For `BusyList`.
  static constexpr std::size_t unlisted = SIZE_MAX;
  std::size_t place = unlisted;
  int idle_turns = 0;

 protected:
  GroupMembers& members_;
};

}  // namespace uvcoll::detail
