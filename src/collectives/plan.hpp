#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <uvcoll/bounds.hpp>
#include <uvcoll/options.hpp>
#include <vector>

#include "collectives/nodes.hpp"

namespace uvcoll::detail {

/// `partial` is scratch for sums that are not rounded yet: it holds 16-bit floats as `float`.
enum class Buffer : std::uint8_t { in, out, scratch, partial };

/// A run of elements in one of a call's buffers.
struct Region {
  Buffer buffer = Buffer::in;
  std::size_t begin = 0;
  std::size_t count = 0;

  friend bool operator==(const Region&, const Region&) = default;

  /// `part` is counted from this region's beginning.
  Region operator[](Bounds part) const noexcept {
    return {buffer, begin + part.begin, part.size()};
  }
};

inline Region in(Bounds bounds) { return {Buffer::in, bounds.begin, bounds.size()}; }
inline Region out(Bounds bounds) { return {Buffer::out, bounds.begin, bounds.size()}; }
inline Region scratch(std::size_t begin, std::size_t count) {
  return {Buffer::scratch, begin, count};
}

/// An input of a fold: this rank's memory, or what a peer sends.
struct Operand {
  static constexpr int local = -1;

  Operand(Region given) : region(given) {}  // NOLINT(*-explicit-*): plans read better without.
  Operand(int sender, Region within) : peer(sender), region(within) {}

  [[nodiscard]] bool remote() const noexcept { return peer != local; }

  int peer = local;
  Region region;
};

/// What `peer` sends. Of what comes from the same node, the first `skipped` may be left out.
inline Operand from(int peer, std::size_t skipped = 0) { return {peer, {Buffer::in, skipped}}; }

/// Whether a fold adds the last contribution, which is when a mean is divided.
enum class Sum : bool { partial, complete };

inline Sum complete_if(bool last) { return last ? Sum::complete : Sum::partial; }

struct Send {
  /// For `peer`: all the others of the sender's node.
  static constexpr int whole_node = -1;

  int peer;
  Region region;
};

/// Reduces its operands. With one operand it is a copy, and with none it
/// writes the op's identity.
struct Fold {
  enum class Adds : std::uint8_t {
    left_to_right,
    in_ring_order,  // The operands are all the ranks', from element `position` of the array on.
    pairwise,       // They make up a subtree of that order.
  };

  Region into;
  Sum sum;
  Bounds operands;
  Adds adds = Adds::left_to_right;
  std::size_t position = 0;
  bool is_lopsided = false;  // Its operands are sums of unequally many ranks.
  bool reads_streams = false;
  bool has_partial = false;
  bool is_posted_next = false;  // It ends its round, and its result is all that the next posts.
};

/// What one rank does in one stage of a call: rounds of sends and folds.
///
/// A round's transfers start together, and it ends when all have. So nothing that is written in a
/// round is also sent in it.
///
/// Between nodes, data goes through streams. Within a round each such peer is sent to and received
/// from at most once. Each send is matched by exactly one operand of the same length, unless it is
/// empty and not the call's first to that peer: ranks with shorter chunks may have fewer stages.
/// A fold that reads streams reads no board, and is a plain copy if it has to do with `partial`.
///
/// Within a node, a round's sends are posted on the sender's board, and any number of folds may
/// read them in the round of the same number. They are one send to the whole node, or at most one
/// to each peer. What is posted may be read where it lies, so it is not written again until a word
/// from its readers has come back, unless the plan `overwrites_posts`.
class Plan {
 public:
  struct Round {
    std::span<const Send> sends;
    std::span<const Send> posts;
    std::span<const Fold> folds;
    bool has_streams;
  };

  /// Starts afresh, for a rank of `node`.
  void clear(Node node) noexcept {
    node_ = node;
    starts_.clear();
    sends_.clear();
    posts_.clear();
    folds_.clear();
    operands_.clear();
    ranks_.clear();
    counts_ = {};
    overwrites_posts = false;
  }

  void next_round() { starts_.push_back({sends_.size(), posts_.size(), folds_.size()}); }

  void send(int peer, Region region) {
    (node_.has(peer) ? posts_ : sends_).push_back({peer, region});
  }

  void send_to_node(Region region) {
    if (node_.size() > 1) posts_.push_back({Send::whole_node, region});
  }

  void fold(Region into, std::initializer_list<Operand> operands, Sum sum = Sum::partial) {
    folds_.push_back({into, sum, {operands_.size(), operands_.size()}});
    folds_.back().has_partial = into.buffer == Buffer::partial;
    for (const Operand& operand : operands) add_operand(operand);
    std::size_t& count = counts_[static_cast<std::size_t>(into.buffer)];
    count = std::max(count, into.begin + into.count);
  }

  /// Starts a whole sum, of the elements from `position` on. Add an operand for each rank.
  void fold_in_order(Order order, Region into, std::size_t position) {
    fold(into, {}, Sum::complete);
    folds_.back().adds = order == Order::ring ? Fold::Adds::in_ring_order : Fold::Adds::pairwise;
    folds_.back().position = position;
  }

  void fold_pairwise(Region into, Sum sum) {
    fold(into, {}, sum);
    folds_.back().adds = Fold::Adds::pairwise;
  }

  /// Extends the latest fold with a sum of so many `ranks`. Only its first operand may be partial;
  /// in a pairwise one, all or none.
  void add_operand(const Operand& operand, int ranks = 1) {
    operands_.push_back(operand);
    ranks_.push_back(ranks);
    Fold& latest = folds_.back();
    // The last may well be short, and then is carried up as usual.
    latest.is_lopsided |= ranks > ranks_[latest.operands.begin] ||
                          (latest.operands.size() != 0 &&
                           ranks_[latest.operands.end - 1] != ranks_[latest.operands.begin]);
    ++latest.operands.end;
    latest.reads_streams |= operand.remote() && !node_.has(operand.peer);
    latest.has_partial |= operand.region.buffer == Buffer::partial;
  }

  void receive(int peer, Region into) { fold(into, {from(peer)}); }
  void copy(Region source, Region into) { fold(into, {source}); }

  /// Call it once the planner has returned.
  void finish() {
    next_round();
    rounds_.clear();
    for (auto end = starts_.begin() + 1; end != starts_.end(); ++end) {
      const Start& begin = *(end - 1);
      const auto sends = std::span(sends_).subspan(begin.send, end->send - begin.send);
      const auto folds = std::span(folds_).subspan(begin.fold, end->fold - begin.fold);
      rounds_.push_back({sends, std::span(posts_).subspan(begin.post, end->post - begin.post),
                         folds,
                         !sends.empty() || std::ranges::any_of(folds, &Fold::reads_streams)});
      if (const auto posts = rounds_.back().posts;
          posts.size() == 1 && rounds_.size() > 1 && !rounds_[rounds_.size() - 2].folds.empty()) {
        folds_[begin.fold - 1].is_posted_next = folds_[begin.fold - 1].into == posts[0].region;
      }
    }
  }

  [[nodiscard]] std::span<const Round> rounds() const noexcept { return rounds_; }
  [[nodiscard]] bool uses_board() const noexcept { return node_.size() > 1; }
  /// How many elements of `buffer` are written.
  [[nodiscard]] std::size_t count_of(Buffer buffer) const noexcept {
    return counts_[static_cast<std::size_t>(buffer)];
  }

  [[nodiscard]] std::span<const Operand> operands(const Fold& fold) const noexcept {
    return std::span(operands_).subspan(fold.operands.begin, fold.operands.size());
  }

  /// How many ranks each operand covers; empty if that makes no difference.
  [[nodiscard]] std::span<const int> ranks(const Fold& fold) const noexcept {
    return std::span(ranks_).subspan(fold.operands.begin,
                                     fold.is_lopsided ? fold.operands.size() : 0);
  }

  bool overwrites_posts = false;

 private:
  struct Start {
    std::size_t send;
    std::size_t post;
    std::size_t fold;
  };

  Node node_;
  std::vector<Round> rounds_;
  std::vector<Start> starts_;
  std::vector<Send> sends_;
  std::vector<Send> posts_;
  std::vector<Fold> folds_;
  std::vector<Operand> operands_;
  std::vector<int> ranks_;               // By operand.
  std::array<std::size_t, 4> counts_{};  // By `Buffer`.
};

}  // namespace uvcoll::detail
