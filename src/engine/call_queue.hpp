#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/activity.hpp"
#include "engine/call_runner.hpp"
#include "engine/diagnosis/call_history.hpp"
#include "engine/notices.hpp"

namespace uvcoll::detail {

/// A group's collectives, run one after another, and the check that all ranks make the same ones.
///
/// Closing is the last collective: a barrier whose header carries a digest of all the others.
class CallQueue final : public Activity {
 public:
  CallQueue(EngineContext& context, GroupMembers& members);

  void trace_on(std::unique_ptr<TraceTrack> track) {
    track_ = std::move(track);
    runner_.trace_on(*track_);
  }

  /// Returns the call's number.
  std::uint64_t post(Request& request) {
    queue_.push(request);
    return ++posted_;
  }

  [[nodiscard]] bool has_unfinished() const noexcept { return !queue_.empty(); }
  [[nodiscard]] bool has_only_closes() const noexcept {
    return queue_.empty() || queue_.front().call.kind == Kind::close;
  }
  [[nodiscard]] bool closed() const noexcept { return closed_; }
  /// Once it has closed: whether every rank took part in that.
  [[nodiscard]] bool all_have_closed() const noexcept { return !closed_alone_; }
  [[nodiscard]] std::uint64_t bytes_sent() const { return runner_.execution().bytes_sent(); }

  /// Fills in the part about collectives, for a rank that is in call `sequence`.
  void report(std::uint64_t sequence, GroupStatus& status) const;
  /// Throws if the answer shows that `peer` made other calls, or has left.
  void on_status(int peer, const Status& status);

  Step advance() override;
  void add_waits(std::vector<LinkWait>& waits) const override;
  void arm() override {
    if (pending()) runner_.arm();
  }
  [[nodiscard]] bool gathers() const override { return runner_.execution().gathers(); }
  void abandon(const SharedFailure& failure) override;
  [[nodiscard]] bool pending() const override { return stage_ == Stage::running; }
  [[nodiscard]] std::uint64_t progress() const override;
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::uint64_t sequence() const override { return current_.sequence; }
  [[nodiscard]] Duration timeout(Duration usual) const override {
    return queue_.front().timeout.value_or(usual);
  }
  void on_stalled() override;

 private:
  enum class Stage : std::uint8_t { between_calls, awaiting_messages, running };

  bool advance_call();
  void finish_call();
  [[nodiscard]] bool in_close() const noexcept { return current_.kind == Kind::close; }
  [[nodiscard]] bool waits_on(int peer) const;

  void check_header(const Disagreement& disagreement) const;
  void fail_on_difference(int peer, const Signature* own, const Signature* theirs,
                          bool they_are_in_close) const;

  EngineContext& context_;
  std::unique_ptr<TraceTrack> track_;
  CallRunner runner_;
  CallHistory history_;
  RequestQueue queue_;
  std::uint64_t posted_ = 0;
  std::uint64_t finished_ = 0;
  Signature current_;  // Or the last one.
  Stage stage_ = Stage::between_calls;
  bool closed_ = false;
  bool closed_alone_ = false;

  /// A peer that has finished the current call so long ago that it cannot say what it was.
  struct {
    int peer = 0;
    std::uint64_t sequence = 0;
  } peer_ahead_;
};

}  // namespace uvcoll::detail
