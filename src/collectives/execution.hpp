#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "collectives/board_transfers.hpp"
#include "collectives/scratch.hpp"
#include "collectives/stream_transfers.hpp"

namespace uvcoll::detail {

/// The state machine that runs every plan, for one rank of one group.
class Execution {
 public:
  /// `board` is null for a rank that is a node by itself.
  Execution(Links& links, Scratch::Pool& scratch, int world, Mode mode, Board* board = nullptr)
      : boards_(call_, board), streams_(call_, links, world, mode), scratch_(scratch) {}
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  /// Reports steps, work and waits to `track` from now on.
  void trace_on(TraceTrack& track) noexcept { call_.track = &track; }

  /// `cached` and the buffers must stay until `advance` has returned true.
  void start(const Signature& call, CachedPlan& cached, const std::byte* in, std::byte* out);

  /// Does what can be done without waiting, up to the end of a stage. True once finished.
  bool advance();

  /// Grows whenever anything moves.
  [[nodiscard]] std::uint64_t progress() const noexcept { return call_.progress; }
  [[nodiscard]] std::uint64_t bytes_sent() const noexcept { return call_.bytes_sent; }

  /// Visits what the latest `advance` stopped at.
  template <class Visit>
  void for_each_wait(Visit visit) const {
    for (const PeerWait& wait : streams_.waits()) visit(wait);
    boards_.for_each_wait(visit);
  }
  [[nodiscard]] std::optional<PeerWait> first_wait() const {
    return streams_.waits().empty() ? boards_.wait() : streams_.waits().front();
  }
  [[nodiscard]] bool gathers() const { return boards_.gathers(); }
  void arm() { boards_.arm(); }

  /// Once there is one, nothing more is read.
  [[nodiscard]] const std::optional<Disagreement>& disagreement() const noexcept {
    return call_.disagreement;
  }

 private:
  void enter_stage(std::size_t stage);
  void enter_round(const Plan::Round& round);
  bool advance_stage();
  bool advance_round();

  RunningCall call_;
  bool rounds_are_over_ = false;
  BoardTransfers boards_;
  StreamTransfers streams_;
  Scratch scratch_;  // And the partial sums after it.
};

}  // namespace uvcoll::detail
