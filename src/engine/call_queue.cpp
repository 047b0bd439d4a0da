#include "engine/call_queue.hpp"

#include <fmt/format.h>

namespace uvcoll::detail {
namespace {

// Bounds on one `advance`.
constexpr int calls_per_turn = 64;
constexpr std::uint64_t call_bytes_per_turn = 128 * KiB;

constexpr std::uint64_t calls_per_report = 64;

}  // namespace

CallQueue::CallQueue(EngineContext& context, GroupMembers& members)
    : Activity(members), context_(context), runner_(context, members) {}

Activity::Step CallQueue::advance() {
  const std::uint64_t before = progress();
  for (int calls = 0; calls != calls_per_turn && !queue_.empty() && advance_call(); ++calls) {
    finish_call();
    if (progress() - before >= call_bytes_per_turn) break;
  }
  return {progress() != before, !queue_.empty()};
}

bool CallQueue::advance_call() {
  if (stage_ == Stage::between_calls) {
    current_ = runner_.signature_of(queue_.front(), history_.size() + 1);
    if (in_close()) current_.count = history_.digest();
    history_.add(current_);
    if (track_) track_->begin_call(name_of(current_.kind), describe());
    stage_ = Stage::awaiting_messages;
  }
  if (stage_ == Stage::awaiting_messages) {
    if (in_close() && members_.messages_in_flight != 0) return false;
    runner_.start(queue_.front(), current_);
    stage_ = Stage::running;
  }
  if (runner_.advance()) return true;
  if (const auto& disagreement = runner_.execution().disagreement()) check_header(*disagreement);
  return false;
}

void CallQueue::finish_call() {
  if (track_) track_->end_call({});
  stage_ = Stage::between_calls;
  ++finished_;
  context_.finish(queue_.pop());
  if (in_close()) {
    closed_ = true;
    abandon(nullptr);  // Only further closes can have been posted.
  }
}

void CallQueue::abandon(const SharedFailure& failure) {
  if (track_ && stage_ != Stage::between_calls) track_->end_call(failure->message);
  stage_ = Stage::between_calls;
  while (!queue_.empty()) context_.finish(queue_.pop(), failure);
}

std::uint64_t CallQueue::progress() const { return runner_.execution().progress() + finished_; }

void CallQueue::add_waits(std::vector<LinkWait>& waits) const {
  if (!pending()) return;
  runner_.execution().for_each_wait([&](const PeerWait& wait) {
    const Lane lane = wait.on_board ? Lane::board : Lane::collectives;
    waits.push_back({members_.link(lane, wait.peer), wait.what});
  });
}

bool CallQueue::waits_on(int peer) const {
  bool found = false;
  runner_.execution().for_each_wait([&](const PeerWait& wait) { found |= wait.peer == peer; });
  return found;
}

std::string CallQueue::describe() const {
  return fmt::format("call {}{}, {}", current_.sequence, members_.where(),
                     detail::describe(current_));
}

void CallQueue::report(std::uint64_t sequence, GroupStatus& status) const {
  status.in_close = in_close();
  status.started = history_.size();
  status.finished = finished_;
  status.calls = history_.ending_at(sequence, calls_per_report);
  status.progress = progress();
  const std::optional<PeerWait> wait = runner_.execution().first_wait();
  if (context_.tuning.mode == Mode::send_first && pending() && wait &&
      wait->what == WaitFor::room) {
    status.blocked_on = members_.job_rank(wait->peer);
  }
}

void CallQueue::on_status(int peer, const Status& status) {
  if (!pending()) return;
  for (const Signature& theirs : status.group.calls) {
    const Signature* own = history_.find(theirs.sequence);
    // A call that is forgotten here cannot be compared, but it was not a close.
    const bool forgotten = own == nullptr && theirs.sequence < sequence();
    if (forgotten ? theirs.kind == Kind::close : own != nullptr && *own != theirs) {
      fail_on_difference(peer, own, &theirs, status.group.in_close);
      return;
    }
  }
  if (status.group.calls.empty() && status.query.sequence == sequence() &&
      status.group.finished >= sequence()) {
    peer_ahead_ = {peer, sequence()};
  }
}

void CallQueue::check_header(const Disagreement& disagreement) const {
  const auto& [peer, expected, received] = disagreement;
  const bool they_close = received.kind == Kind::close;
  // In these two cases the header does not say which call differed; the peer's history will.
  if (received.sequence > sequence()) return;
  if (received.sequence == sequence() && they_close && in_close()) return;
  const Signature* own =
      received.sequence == sequence() ? &expected : history_.find(received.sequence);
  fail_on_difference(peer, own, &received, they_close);
}

/// One of `own` and `theirs` may be null, if it has been forgotten.
void CallQueue::fail_on_difference(int peer, const Signature* own, const Signature* theirs,
                                   bool they_are_in_close) const {
  const int self = context_.rank;
  const int other = members_.job_rank(peer);
  const bool they_closed = theirs != nullptr && theirs->kind == Kind::close;
  const bool we_closed = own != nullptr && own->kind == Kind::close;
  if (they_closed && !in_close()) throw FailureFound(peer_has_left(other, self, describe()));
  // Whether this rank has left too early or the peer has made a call too many is for it to say.
  if (we_closed && !they_are_in_close) return;

  const std::uint64_t number = (own != nullptr ? own : theirs)->sequence;
  if (we_closed && they_closed) {
    throw FailureFound({Failure::Type::mismatch, self,
                        fmt::format("rank {} and rank {} each made {} calls{}, but not the same "
                                    "ones; the difference lies too far back to show",
                                    self, other, number - 1, members_.where())});
  }
  const auto line = [](int rank, const Signature* call) {
    return fmt::format("\n  rank {}: {}", rank,
                       call ? detail::describe(*call) : "another call, too far back to show");
  };
  const std::string lines =
      self < other ? line(self, own) + line(other, theirs) : line(other, theirs) + line(self, own);
  throw FailureFound({Failure::Type::mismatch, self,
                      fmt::format("ranks posted different calls as call {}{}:{}", number,
                                  members_.where(), lines)});
}

void CallQueue::on_stalled() {
  if (!pending()) return;
  // Had it made the same call, all that this rank needs from it would be here by now.
  if (peer_ahead_.sequence == sequence() && waits_on(peer_ahead_.peer)) {
    fail_on_difference(peer_ahead_.peer, &current_, nullptr, false);
  }
  for (int peer = 0; peer != members_.world() && !context_.departed.empty(); ++peer) {
    const int other = members_.job_rank(peer);
    if (!context_.departed.contains(other)) continue;
    if (!in_close() && waits_on(peer)) {
      throw FailureFound(peer_has_left(other, context_.rank, describe()));
    }
    // A rank that calls `exit` does not close, and that alone is no failure.
    if (in_close() && members_.unflushed_outboxes == 0) {
      // Others may be waiting for this rank's part of the barrier, and not know why it never comes.
      context_.network.send_notice(Network::supervisor, encode_notice(Departed{other}));
      closed_alone_ = true;
      finish_call();
      return;
    }
  }
}

}  // namespace uvcoll::detail
