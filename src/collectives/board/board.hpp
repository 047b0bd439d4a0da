#pragma once

// How the ranks of a node pass a group's collectives through shared memory, with no links.
//
// Each rank has a board, on which it posts at most once in a step, for one reader or for many. A
// post stays until its readers have gone past that step, which they show by their own later posts
// or else by a word on their boards. So in the steady state no flag is written by two ranks.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collectives/board/layout.hpp"
#include "collectives/board/staging.hpp"
#include "collectives/nodes.hpp"

namespace uvcoll::detail {

class Boards;

/// A rank's own board in one group, and its view of the others'. Ranks are the group's.
class Board {
 public:
  struct Member {
    BoardAddress board;
    int job_rank;
  };

  /// What one reader is to get.
  struct Outgoing {
    int reader;
    Bytes body;
    std::uint64_t count;  // As in that reader's signature.
  };

  struct Incoming {
    std::byte* data = nullptr;
    bool matches = false;
    bool lent = false;
    bool is_alone = false;  // Nobody else looks at it until its poster fills it again.
  };

  /// `members` are those of `node`.
  Board(Boards& boards, Node node, int rank, std::span<const Member> members);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;

  [[nodiscard]] Node node() const noexcept { return node_; }
  [[nodiscard]] const SharedMemory::Traits& traits() const noexcept { return traits_; }

  // These two return false if there is no room until `holdout` has read on. A body in shared
  // memory is lent if it has `least_loan` bytes, and must then stay as it is while this `lends`.

  bool post(Step step, const Signature& header, Node readers, Bytes body, std::size_t least_loan);
  bool post(Step step, const Signature& call, std::span<const Outgoing> parts,
            std::size_t least_loan);

  /// Where to write the body of the next post in advance, if that pays. Nothing more may be read in
  /// this step, since it may be the very block that was just found.
  std::byte* prepare(Node readers, Bytes body, std::size_t least_loan);

  [[nodiscard]] bool has_posted(int peer, Step step) const {
    const BoardCell& cell = cell_of(peer, step);
    return cell.round.load(std::memory_order_acquire) == step.round &&
           cell.run.load(std::memory_order_acquire) == step.run;
  }
  /// For a peer that `has_posted`. It `matches` if its signature is the `expected` one.
  Incoming read(int peer, Step step, const Signature& expected, std::size_t bytes);
  /// The signature of a post that does not match, unless it has gone meanwhile.
  [[nodiscard]] std::optional<Signature> header_of(int peer, Step step, const Signature& expected);
  /// To be asked after reading what `peer` has lent.
  [[nodiscard]] bool has_withdrawn(int peer) const;

  /// Says that this rank needs nothing more from steps before `next`, and wakes whoever waits for
  /// that or for its posts. Call it before leaving the board alone.
  void announce(Step next) {
    if (next != reached_ || has_news_) announce_news(next);
  }

  /// Whether a reader may still need this rank's own buffers.
  bool lends() {
    if (lent_ != 0) release(Look::afresh);
    return lent_ != 0;
  }

  /// The same, without a look at their boards.
  [[nodiscard]] bool may_lend() const noexcept { return lent_ != 0; }

  /// A reader of the oldest post that has not gone past it.
  [[nodiscard]] int holdout() const noexcept { return posts_[oldest_].readers.first; }

  /// Has `peer` wake this rank with its next news. The caller must look once more before sleeping.
  void ask_for_news(int peer);

  /// The group has closed: the memory may be reused once the last posts have been read.
  void retire();

 private:
  friend Boards;

  /// Whether to go by what peers' posts have shown, or to pay a cache miss for their boards' word.
  enum class Look : bool { at_known, afresh };

  struct Peer {
    BoardLayout* layout;
    std::uint64_t generation;
    int job_rank;
    Step reached;  // As far as is known.
  };

  struct Post {
    Step step;
    Node readers;  // Those that may not have read it yet.
    Staging::Block block;
    bool lent = false;
  };

  [[nodiscard]] Peer& peer_at(int rank) {
    return peers_[static_cast<std::size_t>(rank - node_.first)];
  }
  [[nodiscard]] const Peer& peer_at(int rank) const {
    return peers_[static_cast<std::size_t>(rank - node_.first)];
  }

  [[nodiscard]] BoardCell& cell_of(int rank, Step step) const {
    return peer_at(rank).layout->cells[step.cell];
  }

  bool post_elsewhere(Step step, const Signature& header, Node readers, Bytes body,
                      std::size_t least_loan);
  Incoming read_elsewhere(int peer, Step step, const Signature& expected, std::size_t bytes);
  [[nodiscard]] TableRow own_row_of(const BoardCell& cell);
  void accept_gift();
  [[nodiscard]] std::optional<SharedMemory::Address> loan_of(Bytes body,
                                                             std::size_t least_loan) const;
  [[nodiscard]] bool are_several(Node readers) const noexcept {
    return readers.size() > 1 && node_.size() > 2;
  }
  std::byte* take_block(std::size_t bytes);
  bool make_room(Step step, std::size_t bytes);
  [[nodiscard]] bool has_room(Step step, std::size_t bytes) const;
  Post& publish(Step step, const Signature& header, Node readers, PostForm form, Bytes payload);
  void hold(Post& post, const Staging::Block& block, bool lent);
  void release(Look look);
  bool has_passed(int rank, Step step, Look look);
  void announce_news(Step next);
  void wake_sleepers();

  Boards& boards_;
  SharedMemory& memory_;
  SharedMemory::Traits traits_;
  Staging& staging_;
  Node node_;
  int rank_;
  std::vector<Peer> peers_;
  BoardLayout* own_;
  BoardAddress address_;

  std::array<Post, Step::cell_count> posts_;  // A queue of those that are still needed.
  std::size_t oldest_ = 0;
  std::size_t count_ = 0;
  std::uint64_t cells_in_use_ = 0;
  std::size_t staged_bytes_ = 0;
  std::size_t lent_ = 0;

  Staging::Block prepared_;
  Staging::Block gift_;  // This rank's, once it has gone past the step in which it read it.
  Step gift_step_;
  Step reached_;
  bool has_news_ = false;
  bool retired_ = false;
  bool listed_ = false;  // Among those that `Boards` may reclaim memory from.
};

}  // namespace uvcoll::detail
