#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <uvcoll/options.hpp>
#include <vector>

#include "engine/busy_list.hpp"
#include "engine/diagnosis/watchdog.hpp"
#include "engine/group.hpp"
#include "engine/notices.hpp"

namespace uvcoll::detail {

/// All that one rank does, as a state machine. It has no thread, lock, clock or descriptor of its
/// own: whoever is there drives it, and so can a simulator.
class Engine {
 public:
  using Warn = std::function<void(const std::string&)>;

  Engine(Network& network, int rank, int world, const Options& options, Warn warn);

  /// This rank's board for a group that is to come, which a split tells the other members.
  BoardAddress reserve_board();
  /// `members` are job-wide ranks, this one among them. The whole job needs no `boards`.
  std::shared_ptr<Group> open_group(GroupId id, std::vector<int> members,
                                    std::span<const BoardAddress> boards = {});
  [[nodiscard]] std::vector<std::shared_ptr<Group>> open_groups() const;
  [[nodiscard]] bool has_groups() const noexcept { return !groups_.empty(); }

  /// Takes a valid request, which comes out of `finished` in the end. Returns a collective's
  /// number.
  std::uint64_t post(Group& group, Request& request);
  RequestQueue& finished() noexcept { return context_.finished; }

  /// Does a bounded amount of work without waiting, and says whether anything moved.
  bool advance(Sweep sweep = Sweep::all);
  [[nodiscard]] bool busy() const noexcept { return !busy_.empty(); }
  /// What the latest `advance` stopped at, if it moved nothing.
  void add_waits(std::vector<LinkWait>& waits, Sweep sweep = Sweep::all) const;
  /// Has peers wake this rank for the boards among those. Look once more before sleeping.
  void arm();
  /// Whether the node's other ranks are likely to be waiting too, unless they are among those.
  [[nodiscard]] bool gathers() const { return busy() && busy_.all().front()->gathers(); }

  void receive(int from, Bytes notice);
  /// That rank has gone without failing, which matters only if it is needed.
  void note_departure(int rank) { context_.departed.insert(rank); }
  /// Call it every `tick_period` while the engine is busy.
  void tick(Duration elapsed);
  [[nodiscard]] Duration tick_period() const { return watchdog_.next_period(busy_.all()); }

  /// Fails every call, now and later, and has the supervisor tell the other ranks.
  void fail(Failure failure);
  /// The same, for this rank alone.
  void abandon(SharedFailure failure);
  void abandon(Failure failure) { abandon(std::make_shared<const Failure>(std::move(failure))); }
  [[nodiscard]] const SharedFailure& failure() const noexcept { return failure_; }

  /// Runs `action`, and fails the job if it throws.
  template <class Action>
  void guarded(Action action) noexcept {
    try {
      action();
    } catch (...) {
      fail_with_current_exception();
    }
  }

 private:
  using Groups = std::map<GroupId, std::shared_ptr<Group>>;

  template <class Messages>
  void post_message(Messages& messages, Request& request);
  void fail_with_current_exception() noexcept;
  void find_nodes(GroupMembers& members, std::span<const BoardAddress> boards);
  void remove_closed_group(const GroupMembers& members);
  void send_notice(int rank, Notice notice);
  void handle(int from, Notice notice);
  void handle_own_notices();
  [[nodiscard]] Status status_for(int asker, const Query& query) const;

  EngineContext context_;
  int world_;
  Groups groups_;
  Groups closed_alone_;  // Other members may still be waiting for this rank's messages.
  BusyList busy_;
  Watchdog watchdog_;
  std::vector<Notice> own_notices_;
  SharedFailure failure_;
};

}  // namespace uvcoll::detail
