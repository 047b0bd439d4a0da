#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "collectives/board/board.hpp"
#include "collectives/running_call.hpp"

namespace uvcoll::detail {

/// A round's post, and its folds of what is in memory: this rank's, or on its node's boards. They
/// run one after another, each in one go, so at any time they wait for one peer.
class BoardTransfers {
 public:
  /// `board` is null for a rank that is a node by itself.
  BoardTransfers(RunningCall& call, Board* board) : call_(call), board_(board) {}

  void start() {
    step_ = Step::first_of(call_.signature.sequence, call_.cached->is_payload);
    has_lent_ = false;
  }
  void enter_round() {
    next_fold_ = 0;
    has_posted_ = call_.round->posts.empty();
  }
  void end_round() { step_ = step_.next(); }

  /// Each is true once it is done.
  bool post() { return has_posted_ || try_post(); }
  bool fold();

  /// Call one of these before leaving a call alone, even one that does not use the board: how far
  /// it says that this rank has come must never be far behind. `finish` is true once the readers
  /// have given back what was lent.
  void pause() {
    if (call_.cached->plan.uses_board()) board_->announce(step_);
  }
  bool finish();

  /// What it last stopped at, if it has not got past that since.
  [[nodiscard]] const std::optional<PeerWait>& wait() const noexcept { return wait_; }
  /// Visits that, and the other peers whose posts the round still lacks.
  template <class Visit>
  void for_each_wait(Visit visit) const;
  /// Whether it waits in a fold of the whole node's posts.
  [[nodiscard]] bool gathers() const;
  /// Has the board that it stopped at wake this rank.
  void arm() {
    if (wait_) board_->ask_for_news(wait_->peer);
  }

 private:
  bool try_post();
  bool post_to_each();
  bool count_post(std::size_t sent, std::size_t posted);
  [[nodiscard]] Node readers_of(const Plan::Round& round) const;
  [[nodiscard]] std::size_t least_loan(const Plan::Round& round) const;
  bool try_fold(const Fold& fold);
  void copy(Region region, const std::byte* from);
  bool find_operands(const Fold& fold, std::span<const Operand> operands);
  bool loans_were_kept();

  bool stop_at(int peer, WaitFor what) {
    // Or the rank might sleep, having asked only the earlier one to wake it.
    if (wait_ && wait_->peer != peer) ++call_.progress;
    wait_ = {peer, what, true};
    return false;
  }

  /// A peer with less to send may have had fewer stages.
  [[nodiscard]] bool is_void(const Fold& fold) const {
    return fold.into.count == 0 && call_.cached->input.stage != 0;
  }

  RunningCall& call_;
  Board* board_;
  Step step_;
  bool has_posted_ = false;
  bool has_lent_ = false;  // In this call.
  std::size_t next_fold_ = 0;
  std::size_t found_ = 0;  // Of that fold's operands.
  std::optional<PeerWait> wait_;
  std::vector<const std::byte*> operands_;
  std::vector<int> lenders_;  // Of those.
  std::vector<MutableBytes> parts_read_alone_;
  std::vector<Board::Outgoing> outgoing_;
};

template <class Visit>
void BoardTransfers::for_each_wait(Visit visit) const {
  if (!wait_) return;
  visit(*wait_);
  if (wait_->what != WaitFor::data) return;
  for (const Fold& fold : call_.round->folds.subspan(next_fold_)) {
    if (fold.reads_streams || is_void(fold)) continue;
    for (const Operand& operand : call_.cached->plan.operands(fold)) {
      if (operand.remote() && operand.peer != wait_->peer &&
          !board_->has_posted(operand.peer, step_)) {
        visit(PeerWait{operand.peer, WaitFor::data, true});
      }
    }
  }
}

}  // namespace uvcoll::detail
