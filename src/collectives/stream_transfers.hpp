#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "collectives/running_call.hpp"

namespace uvcoll::detail {

/// A round's sends to other nodes, and its folds of what they send. Each moves as its streams let
/// it, a few bytes at a time if need be.
class StreamTransfers {
 public:
  StreamTransfers(RunningCall& call, Links& links, int world, Mode mode)
      : call_(call), links_(links), world_(world), mode_(mode) {}

  void enter_round();
  /// True once all have ended.
  bool advance();
  /// What the latest `advance` stopped at.
  [[nodiscard]] std::span<const PeerWait> waits() const noexcept { return waits_; }

 private:
  /// How far a send or fold has come.
  struct Cursor {
    std::size_t bytes = 0;
    bool done = false;
  };

  template <class Which>
  bool advance_sends(Which which);
  bool advance_folds();
  bool sends_acknowledged();

  bool try_send(const Send& send, Cursor& cursor);
  bool try_fold(const Fold& fold, Cursor& cursor);
  bool receive_header(int peer, std::size_t payload_bytes);
  std::size_t copy_some(int peer, MutableBytes rest);
  std::size_t reduce_some(const Fold& fold, MutableBytes into, std::size_t done);
  PeerStream& stream(int peer) { return streams_[static_cast<std::size_t>(peer)]; }

  RunningCall& call_;
  Links& links_;
  int world_;
  Mode mode_;
  std::vector<PeerStream> streams_;  // Empty until a round needs one.
  std::vector<Cursor> cursors_;      // The sends', then the folds'.
  std::vector<const std::byte*> operands_;
  std::vector<PeerWait> waits_;
};

}  // namespace uvcoll::detail
