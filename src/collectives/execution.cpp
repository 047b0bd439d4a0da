#include "collectives/execution.hpp"

#include <algorithm>
#include <utility>

namespace uvcoll::detail {
namespace {

using Source = Operand::Source;

/// How much one fold may move before the other transfers, and the caller, get a turn.
constexpr std::size_t fold_bytes_per_turn = 1 * MiB;

/// Under `even_odd`, ranks receive in turn: the odd ones, then the even ones. Everyone keeps to
/// this one order, so no cycle can form, whoever talks to whom. On a ring it is the classic rule.
bool receives_earlier(int rank, int other) {
  return std::pair(rank % 2 == 0, rank) < std::pair(other % 2 == 0, other);
}

}  // namespace

Execution::Execution(Links& links, int world, Mode mode, Board* board)
    : links_(links), world_(world), mode_(mode), board_(board) {}

void Execution::start(const Signature& call, CachedPlan& cached, const std::byte* in,
                      std::byte* out) {
  call_ = call;
  cached_ = &cached;
  const std::size_t width = cached.element.bytes;
  widths_ = {width, width, width, partial_bytes(cached.element)};
  buffers_ = {const_cast<std::byte*>(in), out};  // No plan writes to `in`.
  step_ = Step::first_of(call.sequence, cached.is_payload);
  rounds_are_over_ = false;
  enter_stage(0);
}

void Execution::enter_stage(std::size_t stage) {
  if (cached_->input.stage != stage) cached_->plan_stage(stage);
  const Plan& plan = cached_->plan;
  const std::size_t plain = plan.count_of(Buffer::scratch) * width_of(Buffer::scratch);
  const std::size_t needed = plain + (plan.count_of(Buffer::partial) * width_of(Buffer::partial));
  if (scratch_.size() < needed) scratch_.resize(needed);
  buffers_[static_cast<std::size_t>(Buffer::scratch)] = scratch_.data();
  buffers_[static_cast<std::size_t>(Buffer::partial)] = scratch_.data() + plain;
  if (operands_.size() < plan.most_operands()) {
    operands_.resize(plan.most_operands());
    posts_found_.resize(plan.most_operands());
  }
  enter_round(0);
}

void Execution::enter_round(std::size_t index) {
  if (track_ != nullptr) track_->begin_step();
  round_index_ = index;
  round_ = cached_->plan.round(index);
  has_posted_ = round_.posts.empty();
  const std::size_t transfers = round_.sends.size() + round_.folds.size();
  if (cursors_.size() < transfers) cursors_.resize(transfers);
  std::fill_n(cursors_.begin(), transfers, Cursor{});
}

bool Execution::advance() {
  waits_.clear();
  bool finished = rounds_are_over_ || advance_stage();
  if (cached_->plan.uses_board()) {
    rounds_are_over_ = finished;
    board_->announce(finished ? Step{step_.run + 1} : step_);
    if (finished && board_->lends()) {
      waits_.push_back({board_->holdout(), WaitFor::ack, true});
      finished = false;
    }
  }
  if (!finished && track_ != nullptr) track_->blocked(waits_);
  return finished;
}

bool Execution::advance_stage() {
  while (advance_round()) {
    ++progress_;
    ++step_.round;
    if (round_index_ + 1 != cached_->plan.rounds()) {
      enter_round(round_index_ + 1);
      continue;
    }
    const std::size_t next_stage = cached_->input.stage + 1;
    if (next_stage == cached_->stages) return true;
    enter_stage(next_stage);
    break;
  }
  return false;
}

bool Execution::advance_round() {
  const auto all = [](int) { return true; };
  const auto earlier = [this](int peer) { return receives_earlier(peer, cached_->input.rank); };
  switch (mode_) {
    case Mode::even_odd: return advance_sends(earlier) && advance_folds() && advance_sends(all);
    case Mode::send_first: return advance_sends(all) && advance_folds();
    case Mode::concurrent: break;
  }
  has_posted_ = has_posted_ || traced(TraceTrack::Work::send, [this] { return try_post(); });
  const bool sent = advance_sends(all);
  const bool folded = has_posted_ && advance_folds();
  return sent && folded && sends_acknowledged();
}

void Execution::arm() {
  for (const PeerWait& wait : waits_) {
    if (wait.on_board) board_->ask_for_news(wait.peer);
  }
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
  bool boards_are_free = true;
  Cursor* cursor = cursors_.data() + round_.sends.size();
  for (const Fold& fold : round_.folds) {
    if (!cursor->done && (boards_are_free || !fold.reads_board)) {
      cursor->done = traced(TraceTrack::Work::fold, [&] { return try_fold(fold, *cursor); });
      finished = finished && cursor->done;
      boards_are_free = boards_are_free && (cursor->done || !fold.reads_board);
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

bool Execution::try_post() {
  const bool may_lend = !cached_->plan.overwrites_posts;
  std::size_t sent = 0;
  bool posted = false;
  if (round_.posts.size() == 1) {
    const auto [peer, region] = round_.posts.front();
    const bool to_all = peer == Send::whole_node;
    const Node readers = to_all ? board_->node() : Node{peer, peer + 1};
    const Bytes body = bytes_in(region);
    posted = board_->post(step_, header_for(peer, cached_->input.chunks), readers, body, may_lend);
    sent = body.size() * static_cast<std::size_t>(to_all ? readers.size() - 1 : 1);
  } else {
    outgoing_.clear();
    for (const auto& [peer, region] : round_.posts) {
      outgoing_.push_back({peer, bytes_in(region), header_for(peer, cached_->input.chunks).count});
      sent += outgoing_.back().body.size();
    }
    posted = board_->post(step_, call_, outgoing_, may_lend);
  }
  if (!posted) {
    waits_.push_back({board_->holdout(), WaitFor::room, true});
    return false;
  }
  progress_ += sizeof(Signature) + sent;
  if (cached_->is_payload) bytes_sent_ += sent;
  return true;
}

bool Execution::try_fold(const Fold& fold, Cursor& cursor) {
  if (fold.reads_board && !find_posts(fold)) return false;
  if (fold.reads_stream && !receive_headers(fold)) return false;

  const auto operands = cached_->plan.operands(fold);
  const MutableBytes into = bytes_in(fold.into);
  const bool copies =
      operands.size() == 1 && width_of(operands[0].region.buffer) == width_of(fold.into.buffer);
  const std::size_t turn_ends = cursor.bytes + fold_bytes_per_turn;
  while (cursor.bytes != into.size()) {
    if (cursor.bytes >= turn_ends) return false;
    const std::size_t moved =
        copies ? copy_some(operands[0], into, cursor.bytes) : reduce_some(fold, into, cursor.bytes);
    if (moved == 0) return false;
    cursor.bytes += moved;
    progress_ += moved;
  }
  if (fold.reads_board) {
    if (reading_.has_loan && !loans_held(fold)) return false;
    reading_ = {};
  }
  for (std::size_t k = 0; fold.reads_stream && k != operands.size(); ++k) {
    if (operands[k].source == Source::stream) stream(operands[k].peer).acknowledge();
  }
  return true;
}

bool Execution::find_posts(const Fold& fold) {
  // A peer with less to send may have had fewer stages.
  if (fold.into.count == 0 && cached_->input.stage != 0) return true;
  const auto operands = cached_->plan.operands(fold);
  for (; reading_.found != operands.size(); ++reading_.found) {
    const Operand& operand = operands[reading_.found];
    if (operand.source != Source::board) continue;
    const std::size_t skipped = operand.region.begin * width_of(Buffer::in);
    const Signature expected = header_for(operand.peer, cached_->input.received);
    Signature other;
    const Board::Incoming post = board_->read(
        operand.peer, step_, expected, skipped + (fold.into.count * width_of(Buffer::in)), other);
    if (post.state != Board::Incoming::State::ready) {
      if (post.state == Board::Incoming::State::differs && !disagreement_) {
        disagreement_ = {operand.peer, expected, other};
      }
      waits_.push_back({operand.peer, WaitFor::data, true});
      return false;
    }
    posts_found_[reading_.found] = post.data + skipped;
    reading_.has_loan = reading_.has_loan || post.lent;
    progress_ += sizeof(Signature);
  }
  return true;
}

/// A lender that has failed takes its buffers back without asking. Then the fold never ends, and
/// the call fails when word of the cause comes.
bool Execution::loans_held(const Fold& fold) {
  for (const Operand& operand : cached_->plan.operands(fold)) {
    if (operand.source == Source::board && board_->has_withdrawn(operand.peer)) {
      waits_.push_back({operand.peer, WaitFor::data, true});
      return false;
    }
  }
  return true;
}

bool Execution::receive_headers(const Fold& fold) {
  bool all_read = true;
  for (const Operand& operand : cached_->plan.operands(fold)) {
    if (operand.source == Source::stream &&
        !receive_header(operand.peer, fold.into.count * width_of(operand.region.buffer))) {
      waits_.push_back({operand.peer, WaitFor::data});
      all_read = false;
    }
  }
  return all_read;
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
  if (source.source == Source::stream) {
    const std::size_t count = stream(source.peer).read(rest);
    if (count == 0) waits_.push_back({source.peer, WaitFor::data});
    return count;
  }
  const std::byte* from =
      source.source == Source::board ? posts_found_[0] : bytes_in(source.region).data();
  if (from != rest.data()) copy_bytes(rest.data(), {from, rest.size()});
  return rest.size();
}

std::size_t Execution::reduce_some(const Fold& fold, MutableBytes into, std::size_t done) {
  const auto operands = cached_->plan.operands(fold);
  const std::size_t first = done == 0 ? 0 : done / width_of(fold.into.buffer);
  const std::size_t rest = fold.into.count - first;
  std::size_t count = rest;
  for (std::size_t k = 0; k != operands.size(); ++k) {
    const Operand& operand = operands[k];
    const std::size_t width = width_of(operand.region.buffer);
    if (operand.source != Source::stream) {
      const bool local = operand.source == Source::local;
      operands_[k] = (local ? bytes_in(operand.region).data() : posts_found_[k]) + (first * width);
      continue;
    }
    // Every peer is asked even after one has nothing, so that `waits_` names them all.
    const Bytes shown = stream(operand.peer).peek(rest * width, width);
    if (shown.empty()) waits_.push_back({operand.peer, WaitFor::data});
    if (shown.size() < count * width) count = shown.size() / width;
    operands_[k] = shown.data();
  }
  if (count == 0) return 0;

  Reduction& reduction = cached_->reduction;
  std::byte* const out = into.data() + done;
  const auto sources = std::span(operands_).first(operands.size());
  if (fold.position != Fold::as_listed) {
    const std::size_t begin = fold.position + first;
    reduction.apply_in_ring_order(out, sources, {begin, begin + count}, cached_->input.chunks);
  } else if (fold.has_partial && width_of(Buffer::partial) != width_of(Buffer::in)) {
    reduction.apply_in_float(out, sources, count, fold.sum == Sum::complete,
                             {.first = operands[0].region.buffer == Buffer::partial,
                              .out = fold.into.buffer == Buffer::partial});
  } else {
    reduction.apply(out, sources, count, fold.sum == Sum::complete);
  }
  for (std::size_t k = 0; fold.reads_stream && k != operands.size(); ++k) {
    if (operands[k].source != Source::stream) continue;
    stream(operands[k].peer).consume(count * width_of(operands[k].region.buffer));
  }
  return count * width_of(fold.into.buffer);
}

Signature Execution::header_for(int peer, const Chunks& chunks) const {
  Signature header = call_;
  if (header.count == Signature::pairwise_count && header.kind != Kind::close) {
    header.count = chunks[peer].size();
  }
  return header;
}

MutableBytes Execution::bytes_in(Region region) const {
  const std::size_t width = width_of(region.buffer);
  return {buffers_[static_cast<std::size_t>(region.buffer)] + (region.begin * width),
          region.count * width};
}

PeerStream& Execution::stream(int peer) {
  if (streams_.empty()) [[unlikely]] {
    streams_.reserve(static_cast<std::size_t>(world_));
    for (int rank = 0; rank != world_; ++rank) streams_.emplace_back(links_, rank, progress_);
  }
  return streams_[static_cast<std::size_t>(peer)];
}

}  // namespace uvcoll::detail
