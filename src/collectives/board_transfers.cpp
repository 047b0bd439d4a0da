#include "collectives/board_transfers.hpp"

namespace uvcoll::detail {

bool BoardTransfers::try_post() {
  if (call_.round->posts.size() != 1) return post_to_each();
  const auto& [peer, region] = call_.round->posts.front();
  const bool to_all = peer == Send::whole_node;
  const Node readers = to_all ? board_->node() : Node{peer, peer + 1};
  const Bytes body = call_.bytes_in(region);
  has_posted_ = board_->post(step_, call_.header_for(peer, call_.cached->input.chunks), readers,
                             body, least_loan(*call_.round));
  if (!has_posted_) return stop_at(board_->holdout(), WaitFor::room);
  wait_.reset();
  call_.progress += sizeof(Signature) + body.size();
  call_.count_sent(body.size() * static_cast<std::size_t>(to_all ? readers.size() - 1 : 1));
  return true;
}

[[gnu::noinline]] bool BoardTransfers::post_to_each() {
  std::size_t bytes = 0;
  outgoing_.clear();
  for (const auto& [peer, region] : call_.round->posts) {
    outgoing_.push_back(
        {peer, call_.bytes_in(region), call_.count_for(peer, call_.cached->input.chunks)});
    bytes += outgoing_.back().body.size();
  }
  has_posted_ = board_->post(step_, call_.signature, outgoing_, least_loan(*call_.round));
  if (!has_posted_) return stop_at(board_->holdout(), WaitFor::room);
  wait_.reset();
  call_.progress += sizeof(Signature) + bytes;
  call_.count_sent(bytes);
  return true;
}

/// What is lent last costs a wait for its readers, and on a shared core a switch of threads.
std::size_t BoardTransfers::least_loan(const Plan::Round& round) const {
  const CachedPlan& cached = *call_.cached;
  if (cached.plan.overwrites_posts) return SIZE_MAX;
  const auto [least, crowded] = board_->traits();
  const bool is_last = cached.stages == 1 && &round == &cached.plan.rounds().back();
  if (!is_last) return least;
  return least * (crowded ? 32 : 4);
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
    call_.cached->reduction.apply_in_float(into.data(), found, fold.into.count,
                                           fold.sum == Sum::complete,
                                           {.first = operands[0].region.buffer == Buffer::partial,
                                            .out = fold.into.buffer == Buffer::partial});
  } else if (operands.size() == 1) {
    const Bytes from(found[0], found[0] == into.data() ? 0 : into.size());
    call_.cached->writes_past_cache&& fold.into.buffer == Buffer::out
        ? copy_past_cache(into.data(), from)
        : copy_bytes(into.data(), from);
  } else if (!into.empty()) {
    // Writing the sum twice at once is quicker than copying it afterwards.
    std::byte* const copy =
        fold.is_posted_next ? board_->prepare(into, least_loan(*(call_.round + 1))) : nullptr;
    call_.reduce(fold, found, {into.data(), copy}, 0, fold.into.count);
  }
  call_.progress += into.size();
  if (!lenders_.empty() && !loans_were_kept()) return false;
  found_ = 0;
  return true;
}

bool BoardTransfers::find_operands(const Fold& fold, std::span<const Operand> operands) {
  if (operands_.size() < operands.size()) operands_.resize(operands.size());
  const std::size_t width = call_.width_of(Buffer::in);
  for (; found_ != operands.size(); ++found_) {
    const auto& [peer, region] = operands[found_];
    if (peer == Operand::local) {
      operands_[found_] = call_.bytes_in(region).data();
      continue;
    }
    if (!board_->has_posted(peer, step_)) return stop_at(peer, WaitFor::data);
    const std::size_t skipped = region.begin * width;
    const Signature expected = call_.header_for(peer, call_.cached->input.received);
    const Board::Incoming post =
        board_->read(peer, step_, expected, skipped + (fold.into.count * width));
    if (!post.matches) [[unlikely]] {
      const std::optional<Signature> other = board_->header_of(peer, step_, expected);
      if (other && !call_.disagreement) call_.disagreement = {peer, expected, *other};
      return stop_at(peer, WaitFor::data);
    }
    operands_[found_] = post.data + skipped;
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
