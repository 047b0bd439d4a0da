#include "collectives/stream_transfers.hpp"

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

void StreamTransfers::enter_round() {
  if (streams_.empty()) {
    const auto ranks = static_cast<std::size_t>(world_);
    streams_.reserve(ranks);
    for (int peer = 0; peer != world_; ++peer) streams_.emplace_back(links_, peer, call_.progress);
    operands_.resize(ranks);
  }
  const std::size_t transfers = call_.round->sends.size() + call_.round->folds.size();
  if (cursors_.size() < transfers) cursors_.resize(transfers);
  std::fill_n(cursors_.begin(), transfers, Cursor{});
}

bool StreamTransfers::advance() {
  waits_.clear();
  const auto all = [](int) { return true; };
  const auto earlier = [&](int peer) { return receives_earlier(peer, call_.cached->input.rank); };
  switch (mode_) {
    case Mode::even_odd: return advance_sends(earlier) && advance_folds() && advance_sends(all);
    case Mode::send_first: return advance_sends(all) && advance_folds();
    case Mode::concurrent: break;
  }
  const bool sent = advance_sends(all);
  const bool folded = advance_folds();
  return sent && folded && sends_acknowledged();
}

template <class Which>
bool StreamTransfers::advance_sends(Which which) {
  bool finished = true;
  Cursor* cursor = cursors_.data();
  for (const Send& send : call_.round->sends) {
    if (!cursor->done && which(send.peer)) {
      cursor->done = call_.traced(TraceTrack::Work::send, [&] { return try_send(send, *cursor); });
      finished = finished && cursor->done;
    }
    ++cursor;
  }
  return finished;
}

bool StreamTransfers::advance_folds() {
  bool finished = true;
  Cursor* cursor = cursors_.data() + call_.round->sends.size();
  for (const Fold& fold : call_.round->folds) {
    if (fold.reads_streams && !cursor->done) {
      cursor->done = call_.traced(TraceTrack::Work::fold, [&] { return try_fold(fold, *cursor); });
      finished = finished && cursor->done;
    }
    ++cursor;
  }
  return finished;
}

bool StreamTransfers::sends_acknowledged() {
  for (const Send& send : call_.round->sends) {
    if (stream(send.peer).awaits_ack()) waits_.push_back({send.peer, WaitFor::ack});
  }
  return waits_.empty();
}

bool StreamTransfers::try_send(const Send& send, Cursor& cursor) {
  PeerStream& to = stream(send.peer);
  const Bytes body = call_.bytes_in(send.region);
  // Zero copy waits for the reader, which would hide the rule that the other modes are to show.
  const ZeroCopy zero_copy = mode_ == Mode::concurrent ? ZeroCopy::allowed : ZeroCopy::forbidden;
  cursor.bytes += to.write(call_.header_for(send.peer, call_.cached->input.chunks),
                           body.subspan(cursor.bytes), zero_copy);
  if (cursor.bytes != body.size() || !to.has_sent_header(call_.signature)) {
    waits_.push_back({send.peer, WaitFor::room});
    return false;
  }
  call_.count_sent(body.size());
  return true;
}

bool StreamTransfers::try_fold(const Fold& fold, Cursor& cursor) {
  const auto operands = call_.cached->plan.operands(fold);
  const MutableBytes into = call_.bytes_in(fold.into);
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
    const std::size_t moved = operands.size() == 1
                                  ? copy_some(operands[0].peer, into.subspan(cursor.bytes))
                                  : reduce_some(fold, into, cursor.bytes);
    if (moved == 0) return false;
    cursor.bytes += moved;
    call_.progress += moved;
  }
  for (const Operand& operand : operands) {
    if (operand.remote()) stream(operand.peer).acknowledge();
  }
  return true;
}

bool StreamTransfers::receive_header(int peer, std::size_t payload_bytes) {
  PeerStream& source = stream(peer);
  if (source.has_read_header(call_.signature)) return true;
  const Signature* received = source.read_header(payload_bytes);
  if (received == nullptr) return false;
  const Signature expected = call_.header_for(peer, call_.cached->input.received);
  if (*received != expected) {
    if (!call_.disagreement) call_.disagreement = {peer, expected, *received};
    return false;
  }
  source.accept_header();
  return true;
}

std::size_t StreamTransfers::copy_some(int peer, MutableBytes rest) {
  const std::size_t count = stream(peer).read(rest);
  if (count == 0) waits_.push_back({peer, WaitFor::data});
  return count;
}

std::size_t StreamTransfers::reduce_some(const Fold& fold, MutableBytes into, std::size_t done) {
  const auto operands = call_.cached->plan.operands(fold);
  const std::size_t width = call_.width_of(fold.into.buffer);
  const std::size_t rest = into.size() - done;
  std::size_t bytes = rest;
  const std::byte** next = operands_.data();
  // Every peer is asked even after one has nothing, so that `waits_` names them all.
  for (const Operand& operand : operands) {
    const Bytes shown = operand.remote() ? stream(operand.peer).peek(rest, width)
                                         : call_.bytes_in(operand.region).subspan(done);
    if (shown.empty()) waits_.push_back({operand.peer, WaitFor::data});
    bytes = std::min(bytes, shown.size());
    *next++ = shown.data();
  }
  if (bytes == 0) return 0;

  const std::size_t count = bytes / width;
  call_.reduce(fold, std::span(operands_).first(operands.size()), {into.data() + done},
               done / width, count);
  for (const Operand& operand : operands) {
    if (operand.remote()) stream(operand.peer).consume(count * width);
  }
  return count * width;
}

}  // namespace uvcoll::detail
