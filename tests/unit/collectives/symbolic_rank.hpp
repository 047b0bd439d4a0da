#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "collectives/signature.hpp"
#include "unit/collectives/symbolic_run.hpp"

namespace uvcoll::detail {

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw BadPlan(otherwise);
}

inline Symbol input_of(int rank, std::size_t index) {
  const std::uint64_t bit = std::uint64_t{1} << static_cast<unsigned>(rank);
  return {index, bit, mix(1, bit)};
}

using Symbols = std::span<Symbol>;

inline bool overlap(Symbols a, Symbols b) {
  return !a.empty() && !b.empty() && a.data() < b.data() + b.size() &&
         b.data() < a.data() + a.size();
}

/// One rank's buffers, and how far it has come through its plans.
class SymbolicRank {
 public:
  SymbolicRank(const SymbolicCall& call, int rank) : call_(&call) {
    const bool gathers = call.kind == Kind::all_gather || call.kind == Kind::gather;
    const bool scatters = call.kind == Kind::reduce_scatter || call.kind == Kind::scatter;
    const bool off_root = has_root(call.kind) && rank != call.root;
    shape.rank = rank;
    shape.world = call.world;
    shape.root = call.root;
    shape.slice = call.slice;
    shape.grain = call.grain;
    shape.order = call.order;
    shape.nodes = call.node_firsts.empty() ? Nodes(call.world) : Nodes(call.node_firsts);
    rounds_known.resize(static_cast<std::size_t>(call.world));
    own_round() = 1;
    shape.chunks = shape.received = cut(offsets_, [](int j) { return j; });
    if (call.kind == Kind::all_to_all) {
      shape.chunks = cut(offsets_, [&](int j) { return (3 * rank) + j; });
      shape.received = cut(received_offsets_, [&](int j) { return (3 * j) + rank; });
    }
    cut_of_input = shape.chunks;

    const Bounds own = shape.chunks[rank];
    std::size_t in_count = gathers ? own.size() : shape.chunks.total();
    std::size_t out_count = scatters ? own.size() : shape.received.total();
    if (off_root && call.kind == Kind::scatter) in_count = 0;
    if (off_root && (call.kind == Kind::gather || call.kind == Kind::reduce)) out_count = 0;
    // Off the root, these two know nothing but their own length.
    if (off_root && (call.kind == Kind::gather || call.kind == Kind::scatter)) {
      shape.chunks = Chunks(own.size() * static_cast<std::size_t>(call.world), call.world);
      shape.received = shape.chunks;
    }

    memory_.resize(in_count + out_count);
    in_ = Symbols(memory_).first(in_count);
    out_ = Symbols(memory_).last(out_count);
    if (call.kind == Kind::broadcast || (call.in_place && !off_root)) {
      if (gathers) in_ = out_.subspan(own.begin, in_count);
      if (!gathers) out_ = in_.subspan(scatters ? own.begin : 0, out_count);
    }
    shape.in_place = in_.data() == out_.data();
    for (std::size_t i = 0; i != in_count; ++i) in_[i] = input_of(rank, i);
    stages_ = call.planner->stages(shape);
    plan_stage();
  }

  [[nodiscard]] bool finished() const { return shape.stage == stages_; }
  [[nodiscard]] Symbols output() const { return out_; }

  Symbols symbols(Region region) {
    const std::array<Symbols, 4> buffers{in_, out_, scratch_, partial_};
    const Symbols buffer = buffers.at(static_cast<std::size_t>(region.buffer));
    require(region.begin + region.count <= buffer.size(), "a region lies outside its buffer");
    return buffer.subspan(region.begin, region.count);
  }

  void end_round() {
    step = round_ends;
    ++own_round();
    if (++round_index_ != plan.rounds().size()) {
      enter_round();
    } else if (++shape.stage != stages_) {
      plan_stage();
    }
  }

  std::size_t& own_round() { return rounds_known[static_cast<std::size_t>(shape.rank)]; }

  /// What it has posted for one reader or all, and what it knew then.
  struct Post {
    int reader;
    std::vector<Symbol> copy;
    Symbols lent;
    int step;
    std::vector<std::size_t> rounds_known;
  };

  std::map<std::size_t, std::vector<Post>> posts;  // By round.
  std::vector<std::size_t> rounds_known;           // How many each rank is known to have begun.
  std::size_t posted = 0;                          // Elements, once for each reader.
  PlanInput shape;
  Chunks cut_of_input;
  Plan plan;
  std::vector<const Send*> open_sends;  // By peer.
  std::vector<const Fold*> open_folds;
  int step = 0;  // At which the current round began.
  int round_ends = 0;

 private:
  /// Lengths that depend on `key` alone, some of them zero.
  template <class Key>
  Chunks cut(std::vector<std::size_t>& offsets, Key key) const {
    const auto world = static_cast<std::size_t>(call_->world);
    const bool exchanges = call_->kind == Kind::all_to_all;
    if (!call_->uneven)
      return {call_->count - (exchanges ? call_->count % world : 0), call_->world};
    offsets.assign(1, 0);
    for (int j = 0; j != call_->world; ++j) {
      const std::uint64_t draw = mix(call_->count, static_cast<std::uint64_t>(key(j)));
      offsets.push_back(offsets.back() + (draw % 6));
    }
    return Chunks(offsets);
  }

  void plan_stage() {
    plan.clear(shape.node());
    call_->planner->plan(plan, shape);
    plan.finish();
    require(!plan.rounds().empty(), "a stage has no round");
    scratch_.assign(plan.count_of(Buffer::scratch), {});
    partial_.assign(plan.count_of(Buffer::partial), {});
    round_index_ = 0;
    enter_round();
  }

  void enter_round() {
    const Plan::Round round = plan.rounds()[round_index_];
    open_sends.assign(static_cast<std::size_t>(shape.world), nullptr);
    for (const Send& send : round.sends) {
      require(!std::exchange(open_sends[peer_index(send.peer)], &send), "a peer is sent to twice");
    }
    post(round.posts);
    std::uint64_t sources = 0;
    for (const Fold& fold : round.folds) {
      open_folds.push_back(&fold);
      for (const Operand& operand : plan.operands(fold)) {
        if (!fold.reads_streams || !operand.remote()) continue;
        require(!shape.node().has(operand.peer), "a fold reads both streams and boards");
        require(!fold.has_partial || fold.operands.size() == 1, "a stream is added in float");
        require(operand.region.begin == 0, "part of a stream is skipped");
        const std::uint64_t bit = std::uint64_t{1} << peer_index(operand.peer);
        require((std::exchange(sources, sources | bit) & bit) == 0, "a peer is read twice");
      }
      check_writes_alone(fold, round);
    }
  }

  void post(std::span<const Send> sends) {
    std::uint64_t readers = 0;
    for (const auto& [peer, region] : sends) {
      const bool to_all = peer == Send::whole_node;
      const std::uint64_t bits = to_all ? UINT64_MAX : std::uint64_t{1} << peer_index(peer);
      require((std::exchange(readers, readers | bits) & bits) == 0, "a peer is posted to twice");
      require(region.buffer == sends.front().region.buffer && region.buffer != Buffer::partial,
              "a round's posts are not parts of one plain buffer");
      const Symbols body = symbols(region);
      const bool lends = !plan.overwrites_posts && region.buffer != Buffer::scratch;
      posts[own_round()].push_back(
          {peer, {body.begin(), body.end()}, lends ? body : Symbols(), step, rounds_known});
      posted += region.count * static_cast<std::size_t>(to_all ? shape.node().size() - 1 : 1);
    }
  }

  [[nodiscard]] std::size_t peer_index(int peer) const {
    require(peer >= 0 && peer < shape.world && peer != shape.rank, "no such peer");
    return static_cast<std::size_t>(peer);
  }

  /// A round's transfers interleave, so nothing else in it may use what a fold writes.
  void check_writes_alone(const Fold& fold, Plan::Round round) {
    require(fold.into.buffer != Buffer::in, "the input is written");
    const Symbols into = symbols(fold.into);
    const auto own = plan.operands(fold);
    if (own.size() == 1 && !own[0].remote() && symbols(own[0].region).data() == into.data()) return;
    for (const auto sends : {round.sends, round.posts}) {
      for (const Send& send : sends) {
        require(!overlap(into, symbols(send.region)), "what is written is also sent");
      }
    }
    for (const Fold& other : round.folds) {
      require(&other == &fold || !overlap(into, symbols(other.into)), "two folds write one place");
      for (const Operand& operand : plan.operands(other)) {
        const Symbols read = operand.remote() ? Symbols() : symbols(operand.region);
        require(!overlap(into, read) || (&other == &fold && read.data() == into.data()),
                "what is written is also read");
      }
    }
  }

  const SymbolicCall* call_;
  std::vector<std::size_t> offsets_;
  std::vector<std::size_t> received_offsets_;
  std::vector<Symbol> memory_;
  std::vector<Symbol> scratch_;
  std::vector<Symbol> partial_;
  Symbols in_;
  Symbols out_;
  std::size_t stages_ = 0;
  std::size_t round_index_ = 0;
};

}  // namespace uvcoll::detail
