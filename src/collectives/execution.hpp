#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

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

  Execution(Links& links, int world, Mode mode);

  /// Reports steps, work and waits to `track` from now on.
  void trace_on(TraceTrack& track) noexcept { track_ = &track; }

  /// `cached` and the buffers must stay until `advance` has returned true.
  void start(const Signature& call, CachedPlan& cached, const std::byte* in, std::byte* out);

  /// Does what can be done without waiting, up to the end of a stage. True once finished.
  bool advance();

  /// Grows whenever anything moves.
  [[nodiscard]] std::uint64_t progress() const noexcept { return progress_; }
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }

  /// What the latest `advance` stopped at.
  [[nodiscard]] std::span<const PeerWait> waits() const noexcept { return waits_; }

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

  void enter_stage(std::size_t stage);
  void enter_round(std::size_t index);
  bool advance_round();
  template <class Which>
  bool advance_sends(Which which);
  bool advance_folds();
  bool sends_acknowledged();
  template <class Attempt>
  bool traced(TraceTrack::Work work, Attempt attempt);

  bool try_send(const Send& send, Cursor& cursor);
  bool try_fold(const Fold& fold, Cursor& cursor);
  bool receive_header(int peer, std::size_t payload_bytes);
  std::size_t copy_some(const Operand& source, MutableBytes into, std::size_t done);
  std::size_t reduce_some(const Fold& fold, MutableBytes into, std::size_t done);

  [[nodiscard]] Signature header_for(int peer, const Chunks& chunks) const;
  [[nodiscard]] MutableBytes bytes_in(Region region) const;
  PeerStream& stream(int peer) { return streams_[static_cast<std::size_t>(peer)]; }

  Mode mode_;
  TraceTrack* track_ = nullptr;
  std::vector<PeerStream> streams_;

  Signature call_;
  CachedPlan* cached_ = nullptr;
  std::size_t element_bytes_ = 1;
  std::array<std::byte*, 3> buffers_{};  // By `Buffer`.
  std::vector<std::byte> scratch_;

  std::size_t round_index_ = 0;
  Plan::Round round_;
  std::vector<Cursor> cursors_;  // The sends', then the folds'.
  std::vector<const std::byte*> operands_;
  std::vector<PeerWait> waits_;
  std::optional<Disagreement> disagreement_;

  std::uint64_t progress_ = 0;
  std::uint64_t bytes_sent_ = 0;
};

}  // namespace uvcoll::detail
