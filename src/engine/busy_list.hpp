#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "engine/activity.hpp"

namespace uvcoll::detail {

/// Which activities to advance. Only `all` proves that nothing can move.
enum class Sweep : bool { lively, all };

/// The activities that have work left. Those that have moved lately come first and get every turn.
/// The others take turns, so that any number of long waits slows no call.
class BusyList {
 public:
  [[nodiscard]] bool empty() const noexcept { return all_.empty(); }
  [[nodiscard]] std::span<Activity* const> all() const noexcept { return all_; }
  [[nodiscard]] std::span<Activity* const> of(Sweep sweep) const noexcept {
    return all().first(sweep == Sweep::all || all_.size() <= few ? all_.size() : lively_);
  }
  /// The last that was given work, which may be over; or null.
  [[nodiscard]] const Activity* latest() const noexcept { return latest_; }

  void add(Activity& activity) {
    latest_ = &activity;
    if (activity.place == Activity::unlisted) {
      all_.push_back(&activity);
      activity.place = all_.size() - 1;
      activity.stall.progress.reset();
    }
    enliven(activity);
  }

  /// Says whether anything moved. `on_done(activity)` may remove others.
  template <class OnDone>
  bool advance(Sweep sweep, OnDone on_done) {
    bool moved = false;
    const bool sweeps_all = sweep == Sweep::all || all_.size() <= few;
    for (std::size_t i = 0; i < (sweeps_all ? all_.size() : lively_);) {
      Activity* const activity = all_[i];
      moved = take_turn(*activity, on_done) || moved;
      if (i < all_.size() && all_[i] == activity) ++i;
    }
    if (sweeps_all || lively_ == all_.size()) return moved;
    // A turn costs cache misses, so it is rare unless the lively ones have nothing to do.
    vain_sweeps_ = moved ? 0 : vain_sweeps_ + 1;
    if (lively_ != 0 && vain_sweeps_ < 32 && ++sweeps_ % 256 != 0) return moved;
    next_quiet_ = (next_quiet_ + 1) % (all_.size() - lively_);
    return take_turn(*all_[lively_ + next_quiet_], on_done) || moved;
  }

  void remove_all_of(const GroupMembers& group) {
    if (latest_ != nullptr && &latest_->members() == &group) latest_ = nullptr;
    for (std::size_t i = all_.size(); i-- != 0;) {
      if (&all_[i]->members() == &group) remove(*all_[i]);
    }
  }

  std::vector<Activity*> take_all() {
    latest_ = nullptr;
    lively_ = 0;
    return std::exchange(all_, {});
  }

 private:
  static constexpr std::size_t few = 4;
  static constexpr int most_idle_turns = 64;

  template <class OnDone>
  bool take_turn(Activity& activity, OnDone on_done) {
    const Activity::Step step = activity.advance();
    if (!step.busy) {
      remove(activity);
      on_done(activity);
    } else if (step.moved) {
      enliven(activity);
    } else if (activity.place < lively_ && &activity != latest_ &&
               ++activity.idle_turns > most_idle_turns) {
      move_to(activity, --lively_);
    }
    return step.moved || !step.busy;
  }

  void enliven(Activity& activity) {
    activity.idle_turns = 0;
    if (activity.place >= lively_) move_to(activity, lively_++);
  }

  void remove(Activity& activity) {
    if (activity.place < lively_) move_to(activity, --lively_);
    move_to(activity, all_.size() - 1);
    all_.pop_back();
    activity.place = Activity::unlisted;
  }

  void move_to(Activity& activity, std::size_t place) {
    if (activity.place == place) return;
    Activity& other = *all_[place];
    std::swap(all_[activity.place], all_[place]);
    std::swap(activity.place, other.place);
  }

  std::vector<Activity*> all_;
  std::size_t lively_ = 0;
  std::size_t sweeps_ = 0;
  std::size_t vain_sweeps_ = 0;  // In a row.
  std::size_t next_quiet_ = 0;
  const Activity* latest_ = nullptr;
};

}  // namespace uvcoll::detail
