#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collectives/board/board.hpp"
#include "collectives/cached_plan.hpp"
#include "collectives/peer_stream.hpp"
#include "collectives/signature.hpp"
#include "collectives/trace_track.hpp"

namespace uvcoll::detail {

/// The state machine that runs every plan, for one rank of one group.
class Execution {
 public:
  /// A peer whose header is not the one that this call expects.
  struct Disagreement {
    int peer;
    Signature expected;
    Signature received;
  };

  /// `board` is null for a rank that is a node by itself.
  Execution(Links& links, int world, Mode mode, Board* board = nullptr);

  /// Reports steps, work and waits to `track` from now on.
  void trace_on(TraceTrack& track) noexcept { track_ = &track; }

  /// `cached` and the buffers must stay until `advance` has returned true.
  void start(const Signature& call, CachedPlan& cached, const std::byte* in, std::byte* out);

  /// Does what can be done without waiting, up to the end of a stage. True once finished.
  bool advance();

  /// Grows whenever anything moves.
  [[nodiscard]] std::uint64_t progress() const noexcept { return progress_; }
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }

  /// What the latest `advance` stopped at. Of the boards it names only the first.
  [[nodiscard]] std::span<const PeerWait> waits() const noexcept { return waits_; }
  /// Visits those, and the other peers whose posts the round still lacks.
  template <class Visit>
  void for_each_wait(Visit visit) const;
  /// Has the board that it stopped at wake this rank.
  void arm();

  /// Once there is one, nothing more is read.
  [[nodiscard]] const std::optional<Disagreement>& disagreement() const noexcept {
    return disagreement_;
  }

 private:
  /// How far a send or fold of the current round has come.
  struct Cursor {
    std::size_t bytes = 0;
    bool done = false;
  };

  /// Folds that read boards run one after another. This is how far the first unfinished one is.
  struct BoardReading {
    std::size_t found = 0;  // Of its operands.
    bool has_loan = false;
  };

  void enter_stage(std::size_t stage);
  void enter_round(std::size_t index);
  bool advance_stage();
  bool advance_round();
  template <class Which>
  bool advance_sends(Which which);
  bool advance_folds();
  bool sends_acknowledged();
  template <class Attempt>
  bool traced(TraceTrack::Work work, Attempt attempt);

  bool try_send(const Send& send, Cursor& cursor);
  bool try_post();
  bool try_fold(const Fold& fold, Cursor& cursor);
  bool find_posts(const Fold& fold);
  bool loans_held(const Fold& fold);
  bool receive_headers(const Fold& fold);
  bool receive_header(int peer, std::size_t payload_bytes);
  std::size_t copy_some(const Operand& source, MutableBytes into, std::size_t done);
  std::size_t reduce_some(const Fold& fold, MutableBytes into, std::size_t done);

  [[nodiscard]] Signature header_for(int peer, const Chunks& chunks) const;
  [[nodiscard]] std::size_t width_of(Buffer buffer) const {
    return widths_[static_cast<std::size_t>(buffer)];
  }
  [[nodiscard]] MutableBytes bytes_in(Region region) const;
  PeerStream& stream(int peer);

  Links& links_;
  int world_;
  Mode mode_;
  Board* board_;
  TraceTrack* track_ = nullptr;
  std::vector<PeerStream> streams_;  // Empty until one is needed.

  Signature call_;
  CachedPlan* cached_ = nullptr;
  // By `Buffer`.
  std::array<std::byte*, 4> buffers_{};
  std::array<std::size_t, 4> widths_{};
  std::vector<std::byte> scratch_;  // And the partial sums after it.

  std::size_t round_index_ = 0;
  Plan::Round round_;
  Step step_;
  bool has_posted_ = false;
  bool rounds_are_over_ = false;
  std::vector<Cursor> cursors_;  // The sends', then the folds'.
  BoardReading reading_;
  std::vector<const std::byte*> posts_found_;  // By operand.
  std::vector<const std::byte*> operands_;
  std::vector<Board::Outgoing> outgoing_;
  std::vector<PeerWait> waits_;
  std::optional<Disagreement> disagreement_;

  std::uint64_t progress_ = 0;
  std::uint64_t bytes_sent_ = 0;
};

template <class Visit>
void Execution::for_each_wait(Visit visit) const {
  std::optional<int> first_missing;
  for (const PeerWait& wait : waits_) {
    visit(wait);
    if (wait.on_board && wait.what == WaitFor::data) first_missing = wait.peer;
  }
  if (!first_missing) return;
  for (const Fold& fold : round_.folds) {
    if (fold.into.count == 0 && cached_->input.stage != 0) continue;
    for (const Operand& operand : cached_->plan.operands(fold)) {
      if (operand.source == Operand::Source::board && operand.peer != first_missing &&
          !board_->has_posted(operand.peer, step_)) {
        visit(PeerWait{operand.peer, WaitFor::data, true});
      }
    }
  }
}

}  // namespace uvcoll::detail
