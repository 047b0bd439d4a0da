#include "collectives/execution.hpp"

#include <algorithm>
#include <utility>

namespace uvcoll::detail {
namespace {

/// How much one fold may move before the other transfers, and the caller, get a turn.
constexpr std::size_t fold_bytes_per_turn = 1 * MiB;

/// Under `even_odd`, ranks receive in turn: the odd ones, then the even ones. Everyone keeps to
/// this one order, so no cycle can form, whoever talks to whom. On a ring it is the classic rule.
bool receives_earlier(int rank, int other) {
  return std::pair(rank % 2 == 0, rank) < std::pair(other % 2 == 0, other);
}

}  // namespace

Execution::Execution(Links& links, int world, Mode mode) : mode_(mode) {
  const auto ranks = static_cast<std::size_t>(world);
  streams_.reserve(ranks);
  for (int peer = 0; peer != world; ++peer) streams_.emplace_back(links, peer, progress_);
  operands_.resize(ranks);
  waits_.reserve(2 * ranks);
}

void Execution::start(const Signature& call, CachedPlan& cached, const std::byte* in,
                      std::byte* out) {
  call_ = call;
  cached_ = &cached;
  element_bytes_ = cached.element.bytes;
  buffers_ = {const_cast<std::byte*>(in), out, nullptr};  // No plan writes to `in`.
  enter_stage(0);
}

void Execution::enter_stage(std::size_t stage) {
  if (cached_->input.stage != stage) cached_->plan_stage(stage);
  const std::size_t needed = cached_->plan.scratch_count() * element_bytes_;
  if (scratch_.size() < needed) scratch_.resize(needed);
  buffers_[static_cast<std::size_t>(Buffer::scratch)] = scratch_.data();
  enter_round(0);
}

void Execution::enter_round(std::size_t index) {
  if (track_ != nullptr) track_->begin_step();
  round_index_ = index;
  round_ = cached_->plan.round(index);
  const std::size_t transfers = round_.sends.size() + round_.folds.size();
  if (cursors_.size() < transfers) cursors_.resize(transfers);
  std::fill_n(cursors_.begin(), transfers, Cursor{});
}

bool Execution::advance() {
  while (advance_round()) {
    ++progress_;
    if (round_index_ + 1 != cached_->plan.rounds()) {
      enter_round(round_index_ + 1);
      continue;
    }
    const std::size_t next_stage = cached_->input.stage + 1;
    if (next_stage == cached_->stages) return true;
    enter_stage(next_stage);
    return false;
  }
  if (track_ != nullptr) track_->blocked(waits_);
  return false;
}

bool Execution::advance_round() {
  waits_.clear();
  const auto all = [](int) { return true; };
  const auto earlier = [this](int peer) { return receives_earlier(peer, cached_->input.rank); };
  switch (mode_) {
    case Mode::even_odd: return advance_sends(earlier) && advance_folds() && advance_sends(all);
    case Mode::send_first: return advance_sends(all) && advance_folds();
    case Mode::concurrent: break;
  }
  const bool sent = advance_sends(all);
  const bool folded = advance_folds();
  return sent && folded && sends_acknowledged();
}

template <class Attempt>
bool Execution::traced(TraceTrack::Work work, Attempt attempt) {
  const std::uint64_t before = progress_;
  const TraceTrack::Time since = track_ != nullptr ? track_->now() : 0;
  const bool done = attempt();
  if (track_ != nullptr && progress_ != before) track_->worked(work, since, progress_ - before);
  return done;
}

template <class Which>
bool Execution::advance_sends(Which which) {
  bool finished = true;
  Cursor* cursor = cursors_.data();
  for (const Send& send : round_.sends) {
    if (!cursor->done && which(send.peer)) {
      cursor->done = traced(TraceTrack::Work::send, [&] { return try_send(send, *cursor); });
      finished = finished && cursor->done;
    }
    ++cursor;
  }
  return finished;
}

bool Execution::advance_folds() {
  bool finished = true;
  Cursor* cursor = cursors_.data() + round_.sends.size();
  for (const Fold& fold : round_.folds) {
    if (!cursor->done) {
      cursor->done = traced(TraceTrack::Work::fold, [&] { return try_fold(fold, *cursor); });
      finished = finished && cursor->done;
    }
    ++cursor;
  }
  return finished;
}

bool Execution::sends_acknowledged() {
  for (const Send& send : round_.sends) {
    if (stream(send.peer).awaits_ack()) waits_.push_back({send.peer, WaitFor::ack});
  }
  return waits_.empty();
}

bool Execution::try_send(const Send& send, Cursor& cursor) {
  PeerStream& to = stream(send.peer);
  const Bytes body = bytes_in(send.region);
  // Zero copy waits for the reader, which would hide the rule that the other modes are to show.
  const ZeroCopy zero_copy = mode_ == Mode::concurrent ? ZeroCopy::allowed : ZeroCopy::forbidden;
  cursor.bytes +=
      to.write(header_for(send.peer, cached_->input.chunks), body.subspan(cursor.bytes), zero_copy);
  if (cursor.bytes != body.size() || !to.has_sent_header(call_)) {
    waits_.push_back({send.peer, WaitFor::room});
    return false;
  }
  if (cached_->is_payload) bytes_sent_ += body.size();
  return true;
}

bool Execution::try_fold(const Fold& fold, Cursor& cursor) {
  const auto operands = cached_->plan.operands(fold);
  const MutableBytes into = bytes_in(fold.into);
  bool all_headers_read = true;
  for (const Operand& operand : operands) {
    if (operand.remote() && !receive_header(operand.peer, into.size())) {
      waits_.push_back({operand.peer, WaitFor::data});
      all_headers_read = false;
    }
  }
  if (!all_headers_read) return false;

  const std::size_t turn_ends = cursor.bytes + fold_bytes_per_turn;
  while (cursor.bytes != into.size()) {
    if (cursor.bytes >= turn_ends) return false;
    const std::size_t moved = operands.size() == 1 ? copy_some(operands[0], into, cursor.bytes)
                                                   : reduce_some(fold, into, cursor.bytes);
    if (moved == 0) return false;
    cursor.bytes += moved;
    progress_ += moved;
  }
  for (const Operand& operand : operands) {
    if (operand.remote()) stream(operand.peer).acknowledge();
  }
  return true;
}

bool Execution::receive_header(int peer, std::size_t payload_bytes) {
  PeerStream& source = stream(peer);
  if (source.has_read_header(call_)) return true;
  const Signature* received = source.read_header(payload_bytes);
  if (received == nullptr) return false;
  const Signature expected = header_for(peer, cached_->input.received);
  if (*received != expected) {
    if (!disagreement_) disagreement_ = {peer, expected, *received};
    return false;
  }
  source.accept_header();
  return true;
}

std::size_t Execution::copy_some(const Operand& source, MutableBytes into, std::size_t done) {
  const MutableBytes rest = into.subspan(done);
  if (source.remote()) {
    const std::size_t count = stream(source.peer).read(rest);
    if (count == 0) waits_.push_back({source.peer, WaitFor::data});
    return count;
  }
  const Bytes local = bytes_in(source.region).subspan(done);
  if (local.data() != rest.data()) copy_bytes(rest.data(), local);
  return rest.size();
}

std::size_t Execution::reduce_some(const Fold& fold, MutableBytes into, std::size_t done) {
  const auto operands = cached_->plan.operands(fold);
  const std::size_t rest = into.size() - done;
  std::size_t bytes = rest;
  const std::byte** next = operands_.data();
  // Every peer is asked even after one has nothing, so that `waits_` names them all.
  for (const Operand& operand : operands) {
    const Bytes shown = operand.remote() ? stream(operand.peer).peek(rest, element_bytes_)
                                         : bytes_in(operand.region).subspan(done);
    if (shown.empty()) waits_.push_back({operand.peer, WaitFor::data});
    bytes = std::min(bytes, shown.size());
    *next++ = shown.data();
  }
  if (bytes == 0) return 0;

  const std::size_t count = bytes == into.size() ? fold.into.count : bytes / element_bytes_;
  cached_->reduction.apply(into.data() + done, std::span(operands_).first(operands.size()), count,
                           fold.sum == Sum::complete);
  for (const Operand& operand : operands) {
    if (operand.remote()) stream(operand.peer).consume(count * element_bytes_);
  }
  return count * element_bytes_;
}

Signature Execution::header_for(int peer, const Chunks& chunks) const {
  Signature header = call_;
  if (header.count == Signature::pairwise_count && header.kind != Kind::close) {
    header.count = chunks[peer].size();
  }
  return header;
}

MutableBytes Execution::bytes_in(Region region) const {
  return {buffers_[static_cast<std::size_t>(region.buffer)] + (region.begin * element_bytes_),
          region.count * element_bytes_};
}

}  // namespace uvcoll::detail
