#include "collectives/execution.hpp"

namespace uvcoll::detail {

void Execution::start(const Signature& call, CachedPlan& cached, const std::byte* in,
                      std::byte* out) {
  call_.signature = call;
  call_.cached = &cached;
  call_.buffers = {const_cast<std::byte*>(in), out};  // No plan writes to `in`.
  rounds_are_over_ = false;
  boards_.start();
  enter_stage(0);
}

void Execution::enter_stage(std::size_t stage) {
  CachedPlan& cached = *call_.cached;
  if (cached.input.stage != stage) cached.plan_stage(stage);
  if (const std::size_t needed = cached.scratch_bytes + cached.partial_bytes; needed != 0) {
    std::byte* const scratch = scratch_.at_least(needed);
    call_.buffers[static_cast<std::size_t>(Buffer::scratch)] = scratch;
    call_.buffers[static_cast<std::size_t>(Buffer::partial)] = scratch + cached.scratch_bytes;
  }
  enter_round(cached.plan.rounds().front());
}

void Execution::enter_round(const Plan::Round& round) {
  if (call_.track != nullptr) call_.track->begin_step();
  call_.round = &round;
  boards_.enter_round();
  if (round.has_streams) streams_.enter_round();
}

bool Execution::advance() {
  rounds_are_over_ = rounds_are_over_ || advance_stage();
  rounds_are_over_ ? scratch_.give_back() : boards_.pause();
  const bool finished = rounds_are_over_ && boards_.finish();
  if (call_.track != nullptr) {
    if (const std::optional<PeerWait> wait = first_wait()) call_.track->blocked(*wait);
  }
  return finished;
}

bool Execution::advance_stage() {
  const CachedPlan& cached = *call_.cached;
  while (advance_round()) {
    ++call_.progress;
    boards_.end_round();
    if (call_.round != &cached.plan.rounds().back()) {
      enter_round(*(call_.round + 1));
      continue;
    }
    if (cached.input.stage + 1 == cached.stages) return true;
    enter_stage(cached.input.stage + 1);
    break;
  }
  return false;
}

bool Execution::advance_round() {
  const bool posted = call_.traced(TraceTrack::Work::send, [this] { return boards_.post(); });
  const bool streamed = !call_.round->has_streams || streams_.advance();
  return posted && call_.traced(TraceTrack::Work::fold, [this] { return boards_.fold(); }) &&
         streamed;
}

}  // namespace uvcoll::detail
