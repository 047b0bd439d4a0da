#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <uvcoll/options.hpp>
#include <vector>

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

  /// `members` are job-wide ranks, this one among them.
  std::shared_ptr<Group> open_group(GroupId id, std::vector<int> members);
  [[nodiscard]] std::vector<std::shared_ptr<Group>> open_groups() const;
  [[nodiscard]] bool has_groups() const noexcept { return !groups_.empty(); }

  /// Takes a valid request, which comes out of `finished` in the end. Returns a collective's
  /// number.
  std::uint64_t post(Group& group, Request& request);
  RequestQueue& finished() noexcept { return context_.finished; }

  /// Does a bounded amount of work without waiting, and says whether anything moved.
  bool advance();
  [[nodiscard]] bool busy() const noexcept { return !busy_.empty(); }
  /// What the latest `advance` stopped at, if it moved nothing.
  void add_waits(std::vector<LinkWait>& waits) const;

  void receive(int from, Bytes notice);
  /// That rank has gone without failing, which matters only if it is needed.
  void note_departure(int rank) { context_.departed.insert(rank); }
  /// Call it every `Watchdog::period` while the engine is busy.
  void tick(Duration elapsed);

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
  void fail_with_current_exception() noexcept;
  void mark_busy(Activity& activity);
  void remove_closed_group(const GroupMembers& members);
  void send_notice(int rank, Notice notice);
  void handle(int from, Notice notice);
  void handle_own_notices();
  [[nodiscard]] Status status_for(int asker, const Query& query) const;

  EngineContext context_;
  int world_;
  std::map<GroupId, std::shared_ptr<Group>> groups_;
  std::vector<Activity*> busy_;
  const Activity* latest_ = nullptr;
  Watchdog watchdog_;
  std::vector<Notice> own_notices_;
  SharedFailure failure_;
};

}  // namespace uvcoll::detail
