#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/busy_list.hpp"
#include "engine/messages/group_messages.hpp"

namespace uvcoll::detail {

/// A group's receives from any rank. While there are any it reads the members' links in turn, and
/// the next turn begins after the last sender. A receive that is matched goes to that peer's inbox.
///
/// They can be met as long as one other member can still send. So only one such witness is asked
/// whether it is closing, and the next only once it is.
class AnySource final : public Activity {
 public:
  AnySource(EngineContext& context, GroupMembers& members, GroupMessages& messages, BusyList& busy)
      : Activity(members),
        context_(context),
        messages_(messages),
        receives_(messages.from_any),
        busy_(busy) {}

  void post(Request& receive);
  /// False if a message has matched it.
  bool cancel(Request& receive);
  /// Call it after a member's answer to a query has been noted.
  void on_status();

  Step advance() override;
  void add_waits(std::vector<LinkWait>& waits) const override;
  void abandon(const SharedFailure& failure) override;
  [[nodiscard]] bool pending() const override { return !receives_.empty(); }
  /// A peer that reads its link for its own sake matches these too.
  [[nodiscard]] std::uint64_t progress() const override { return progress_ + receives_.removed(); }
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] Duration timeout(Duration usual) const override;
  [[nodiscard]] std::optional<int> witness() const override;
  void on_stalled() override;

 private:
  int& turn_for(int tag);
  PeerMessages* next_in(int& turn);
  void read_from(PeerMessages& peer, Request* newest);
  [[nodiscard]] int member_at(int distance) const {
    return (members_.rank + distance) % members_.world();
  }
  void find_witness(bool trusts_departures);
  void give_up();
  void fail_all(const SharedFailure& failure);

  EngineContext& context_;
  GroupMessages& messages_;
  Receives& receives_;
  BusyList& busy_;
  // The member that is read next: while receives wait, and when one is posted, by its tag.
  int turn_ = 0;
  int latest_tag_ = 0;
  int latest_turn_ = 0;
  std::map<int, int> other_turns_;
  std::uint64_t progress_ = 0;

  // Members are counted from this rank rightwards. Those before the witness will send no more.
  int witness_ = 1;
  int asked_ = 1;
  std::size_t departures_seen_ = 0;
};

}  // namespace uvcoll::detail
