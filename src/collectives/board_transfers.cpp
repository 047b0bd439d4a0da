#include "collectives/board_transfers.hpp"

#include "base/cache.hpp"

namespace uvcoll::detail {

bool BoardTransfers::try_post() {
  const Plan::Round& round = *call_.round;
  if (round.posts.size() != 1) return post_to_each();
  const auto& [peer, region] = round.posts.front();
  const Bytes body = call_.bytes_in(region);
  const Signature header = call_.header_for(peer, call_.cached->input.chunks);
  if (!board_->post(step_, header, readers_of(round), body, least_loan(round))) {
    return stop_at(board_->holdout(), WaitFor::room);
  }
  const int copies = peer == Send::whole_node ? board_->node().size() - 1 : 1;
  return count_post(body.size() * static_cast<std::size_t>(copies), body.size());
}

[[gnu::noinline]] bool BoardTransfers::post_to_each() {
  std::size_t bytes = 0;
  outgoing_.clear();
  for (const auto& [peer, region] : call_.round->posts) {
    outgoing_.push_back(
        {peer, call_.bytes_in(region), call_.count_for(peer, call_.cached->input.chunks)});
    bytes += outgoing_.back().body.size();
  }
  if (!board_->post(step_, call_.signature, outgoing_, least_loan(*call_.round))) {
    return stop_at(board_->holdout(), WaitFor::room);
  }
  return count_post(bytes, bytes);
}

bool BoardTransfers::count_post(std::size_t sent, std::size_t posted) {
  has_posted_ = true;
  has_lent_ = has_lent_ || board_->may_lend();
  wait_.reset();
  call_.progress += sizeof(Signature) + posted;
  call_.count_sent(sent);
  return true;
}

/// Of a round with one post.
Node BoardTransfers::readers_of(const Plan::Round& round) const {
  const int peer = round.posts.front().peer;
  return peer == Send::whole_node ? board_->node() : Node{peer, peer + 1};
}

/// What is lent last costs a wait for its readers, and on a shared core a switch of threads.
std::size_t BoardTransfers::least_loan(const Plan::Round& round) const {
  const CachedPlan& cached = *call_.cached;
  if (cached.plan.overwrites_posts) return SIZE_MAX;
  const SharedMemory::Traits& host = board_->traits();
  // Two ranks that trade blocks never overwrite what the other has only read.
  const bool is_written = cached.reduces_in_place || &round != &cached.plan.rounds().front();
  if (is_written && is_zen() && board_->node().size() == 2) return SIZE_MAX;
  const bool is_last = cached.stages == 1 && &round == &cached.plan.rounds().back();
  if (!is_last) return host.least_loan;
  return host.least_loan * (host.crowded ? 32 : 4);
}

bool BoardTransfers::fold() {
  for (const auto folds = call_.round->folds; next_fold_ != folds.size(); ++next_fold_) {
    const Fold& next = folds[next_fold_];
    if (!next.reads_streams && !is_void(next) && !try_fold(next)) return false;
  }
  wait_.reset();
  return true;
}

bool BoardTransfers::try_fold(const Fold& fold) {
  const auto operands = call_.cached->plan.operands(fold);
  const bool is_repeat = !lenders_.empty() && found_ == operands.size();
  if (is_repeat || !find_operands(fold, operands)) return false;

  const MutableBytes into = call_.bytes_in(fold.into);
  const auto found = std::span(operands_).first(operands.size());
  if (fold.has_partial && call_.width_of(Buffer::partial) != call_.width_of(Buffer::in)) {
    call_.reduce_in_float(fold, found, into.data());
  } else if (operands.size() == 1) {
    copy(fold.into, found[0]);
  } else if (!into.empty()) {
    // Writing the sum twice at once is quicker than copying it afterwards.
    const Plan::Round* const next = call_.round + 1;
    std::byte* const copy =
        fold.is_posted_next ? board_->prepare(readers_of(*next), into, least_loan(*next)) : nullptr;
    call_.reduce(fold, found, {into.data(), copy}, 0, fold.into.count);
  }
  for (const MutableBytes part : parts_read_alone_) dirty_lines(part);
  parts_read_alone_.clear();
  call_.progress += into.size();
  if (!lenders_.empty() && !loans_were_kept()) return false;
  found_ = 0;
  return true;
}

void BoardTransfers::copy(Region region, const std::byte* from) {
  const MutableBytes into = call_.bytes_in(region);
  if (from == into.data()) return;
  const CachedPlan& cached = *call_.cached;
  const bool was_read = has_lent_ && cached.reduces_in_place;
  if (region.buffer == Buffer::out && cached.writes_past_cache) {
    copy_past_cache(into.data(), {from, into.size()});
  } else if (region.buffer == Buffer::out && was_read) {
    copy_over_read(into.data(), {from, into.size()});
  } else if (parts_read_alone_.empty()) {
    copy_bytes(into.data(), {from, into.size()});
  } else {
    copy_and_dirty(into.data(), {parts_read_alone_.front().data(), into.size()});
    parts_read_alone_.clear();
  }
}

bool BoardTransfers::find_operands(const Fold& fold, std::span<const Operand> operands) {
  if (operands_.size() < operands.size()) operands_.resize(operands.size());
  const std::size_t width = call_.width_of(Buffer::in);
  const std::size_t bytes = fold.into.count * width;
  for (; found_ != operands.size(); ++found_) {
    const auto& [peer, region] = operands[found_];
    if (peer == Operand::local) {
      operands_[found_] = call_.bytes_in(region).data();
      continue;
    }
    if (!board_->has_posted(peer, step_)) return stop_at(peer, WaitFor::data);
    const std::size_t skipped = region.begin * width;
    const Signature expected = call_.header_for(peer, call_.cached->input.received);
    const Board::Incoming post = board_->read(peer, step_, expected, skipped + bytes);
    if (!post.matches) [[unlikely]] {
      const std::optional<Signature> other = board_->header_of(peer, step_, expected);
      if (other && !call_.disagreement) call_.disagreement = {peer, expected, *other};
      return stop_at(peer, WaitFor::data);
    }
    operands_[found_] = post.data + skipped;
    if (post.is_alone && is_slow_to_overwrite(bytes)) {
      parts_read_alone_.emplace_back(post.data + skipped, bytes);
    }
    if (post.lent) lenders_.push_back(peer);
    call_.progress += sizeof(Signature);
  }
  return true;
}

/// A lender that has failed takes its buffers back without asking. Then the fold never ends, and
/// the call fails when word of the cause comes.
bool BoardTransfers::loans_were_kept() {
  for (const int lender : lenders_) {
    if (board_->has_withdrawn(lender)) return stop_at(lender, WaitFor::data);
  }
  lenders_.clear();
  return true;
}

bool BoardTransfers::finish() {
  if (board_ == nullptr) return true;
  board_->announce({step_.run + 1, 0});
  if (board_->lends()) return stop_at(board_->holdout(), WaitFor::ack);
  wait_.reset();
  return true;
}

bool BoardTransfers::gathers() const {
  return wait_ && wait_->what == WaitFor::data &&
         std::max(call_.round->folds[next_fold_].operands.size(), call_.round->folds.size()) + 1 >=
             static_cast<std::size_t>(board_->node().size());
}

}  // namespace uvcoll::detail
