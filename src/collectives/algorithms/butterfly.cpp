// Sums in pairwise order, by halving and doubling between nodes. There is a step for each prime
// factor r of h, the twos first. In it r neighbouring runs of nodes become one: each node keeps 1/r
// of its elements, and gets the others' sums of those.
//
// What travels are the sums of *blocks*, which are the subtrees of the order. A run is one block if
// all nodes have the same power of two of ranks and h has at most one odd factor. Then, for f
// factors:
//
//   reduce-scatter           f steps    (h-1)/h n sent by a node
//   all-reduce               2f steps   2(h-1)/h n
//   reduce                   2f steps   (h-1)/h n, and up to n/2 more towards the root
//   all-reduce, unsplit      f steps    (r-1) n in each step
//
// Otherwise a step sends that much for each block of the run. It needs h > 1.

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "collectives/algorithms/lanes.hpp"
#include "collectives/algorithms/planners.hpp"

namespace uvcoll::detail::butterfly {
namespace {

/// In a step, `ways` runs of `run` nodes each become one.
struct Level {
  [[nodiscard]] int way_of(int node) const { return node / run % ways; }
  [[nodiscard]] int partner(int node, int way) const { return node + ((way - way_of(node)) * run); }

  int run;
  int ways;
};

std::vector<Level> levels_for(int nodes) {
  std::vector<Level> levels;
  for (int run = 1, ways = 2; run != nodes;) {
    if (nodes / run % ways != 0) {
      ++ways;
    } else {
      levels.push_back({run, ways});
      run *= ways;
    }
  }
  return levels;
}

/// The fewest blocks that make up the run of `run` nodes that holds `node`.
std::vector<Node> blocks_of(const Nodes& nodes, int node, int run) {
  const int world = nodes.first(nodes.count());
  const int end = nodes.first((node / run * run) + run);
  std::vector<Node> blocks;
  for (int first = nodes.first(node / run * run); first != end; first = blocks.back().end) {
    int size =
        first == 0 ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(world))) : first & -first;
    while (std::min(first + size, world) > end) size /= 2;
    blocks.push_back({first, std::min(first + size, world)});
  }
  return blocks;
}

/// One lane's way through the steps. Its elements are cut into a part for each node, and a node's
/// part lies at its `place_of`. Ranks with no lane only keep count of the rounds.
class Exchange {
 public:
  /// `sums` decides whether 16-bit floats are rounded at each step.
  Exchange(Plan& plan, const PlanInput& input, const Lanes& lanes, Buffer sums)
      : plan_(plan),
        input_(input),
        lanes_(lanes),
        own_(input.node_index()),
        levels_(levels_for(input.nodes.count())),
        sums_(sums) {}

  /// Leaves the sum of this node's part in `into`; with no `parts`, that of all the elements.
  /// `source_of(lane)` is where each rank has a lane's elements.
  template <class Source>
  void add_up(Source source_of, const Chunks* parts, Region into) {
    parts_ = parts;
    length_ = source_of(lanes_.own()).count;
    add_own_node(source_of);
    for (std::size_t i = 0; i != levels_.size(); ++i) {
      plan_.next_round();
      lanes_.has_own() ? take_step(i, into) : plan_.next_round();
    }
  }

  /// Takes the steps back, until every node has all parts of `whole`; or if one is given, `target`.
  void spread(Region whole, int target = every_node) {
    for (std::size_t i = levels_.size(); i-- != 0;) {
      const Level& level = levels_[i];
      const int merged = level.run * level.ways;
      plan_.next_round();
      if (!lanes_.has_own() || (target != every_node && own_ / merged != target / merged)) continue;
      const auto wants = [&](int way) {
        return target == every_node || way == level.way_of(target);
      };
      for (int way = 0; way != level.ways; ++way) {
        const int partner = level.partner(own_, way);
        if (partner == own_) continue;
        if (wants(way)) plan_.send(lanes_.rank_in(partner), whole[held_by(own_, i + 1)]);
        if (wants(level.way_of(own_)))
          plan_.receive(lanes_.rank_in(partner), whole[held_by(partner, i + 1)]);
      }
    }
  }

  /// The number of the first part that `node` holds after `steps`.
  [[nodiscard]] int place_of(int node, std::size_t steps) const {
    int place = 0;
    for (const Level& level : std::span(levels_).first(steps)) {
      place += level.way_of(node) * (input_.nodes.count() / level.run / level.ways);
    }
    return place;
  }
  [[nodiscard]] int place_of(int node) const { return place_of(node, levels_.size()); }

  Region allocate(Buffer buffer, std::size_t count) {
    std::size_t& used = used_[buffer == Buffer::partial ? 1 : 0];
    used += count;
    return {buffer, used - count, count};
  }

  static constexpr int every_node = -1;

 private:
  /// The elements that `node` holds after `steps`.
  [[nodiscard]] Bounds held_by(int node, std::size_t steps) const {
    if (parts_ == nullptr) return {0, length_};
    const int place = place_of(node, steps);
    const int run = steps == levels_.size() ? input_.nodes.count() : levels_[steps].run;
    return {parts_->offset(place), parts_->offset(place + (input_.nodes.count() / run))};
  }

  /// What the partner of `way` takes over in step `i`, counted from the start of what is held.
  [[nodiscard]] Bounds handed_to(std::size_t i, int way) const {
    return within(held_by(own_, i), held_by(levels_[i].partner(own_, way), i + 1));
  }

  /// `held_` has all blocks' sums of one partner's elements side by side, so that one send takes
  /// them.
  [[nodiscard]] Region sums_of(Bounds handed) const {
    return held_[{blocks_.size() * handed.begin, blocks_.size() * handed.end}];
  }

  static Region row(Region rows, std::size_t k, std::size_t length) {
    return rows[{k * length, (k + 1) * length}];
  }

  template <class Source>
  void add_own_node(Source source_of) {
    const Node node = input_.node();
    if (input_.nodes.count() == input_.world) {
      blocks_ = {node};
      held_ = source_of(0);
      return;
    }
    plan_.next_round();
    for (int lane = 0; lane != lanes_.count(); ++lane) {
      if (lane != lanes_.own()) plan_.send(node.first + lane, source_of(lane));
    }
    if (!lanes_.has_own()) return;
    terms_.clear();
    for (int r = node.first; r != node.end; ++r) {
      terms_.push_back({{r, r + 1}, r == input_.rank ? source_of(lanes_.own()) : from(r)});
    }
    add_terms(0, {});
  }

  /// Takes two rounds, of which the first has begun.
  void take_step(std::size_t i, Region into) {
    const Level& level = levels_[i];
    const std::size_t length = held_by(own_, i + 1).size();
    const std::size_t results = blocks_of(input_.nodes, own_, level.run * level.ways).size();
    std::vector<std::vector<Node>> blocks;
    for (int way = 0; way != level.ways; ++way) {
      blocks.push_back(blocks_of(input_.nodes, level.partner(own_, way), level.run));
    }
    const bool adds_streams =
        results == 1 && sums_ != Buffer::partial &&
        std::ranges::all_of(blocks, [](const auto& each) { return each.size() == 1; });

    terms_.clear();
    for (int way = 0; const std::vector<Node>& theirs : blocks) {
      const int partner = lanes_.rank_in(level.partner(own_, way));
      Region rows = sums_of(handed_to(i, way++));
      if (partner != input_.rank) {
        plan_.send(partner, rows);
        if (adds_streams) {
          terms_.push_back({theirs.front(), from(partner)});
          continue;
        }
        rows = allocate(held_.buffer == Buffer::partial ? Buffer::partial : Buffer::scratch,
                        theirs.size() * length);
        plan_.receive(partner, rows);
      }
      for (std::size_t k = 0; k != theirs.size(); ++k)
        terms_.push_back({theirs[k], row(rows, k, length)});
    }
    if (!adds_streams) plan_.next_round();
    add_terms(i + 1, into);
    if (adds_streams) plan_.next_round();
  }

  /// Adds `terms_` up into the blocks that this node holds after `steps`.
  void add_terms(std::size_t steps, Region into) {
    const bool is_last = steps == levels_.size();
    const std::size_t length = held_by(own_, steps).size();
    blocks_ = blocks_of(input_.nodes, own_, is_last ? input_.nodes.count() : levels_[steps].run);
    held_ = is_last ? into : allocate(sums_, blocks_.size() * length);
    const bool is_cut = parts_ != nullptr && blocks_.size() > 1;
    for (int way = 0; way != (is_cut ? levels_[steps].ways : 1); ++way) {
      const Bounds part = is_cut ? handed_to(steps, way) : Bounds{0, length};
      for (std::size_t k = 0; k != blocks_.size(); ++k) {
        plan_.fold_pairwise(row(sums_of(part), k, part.size()), complete_if(is_last));
        for (const auto& [block, source] : terms_) {
          if (!blocks_[k].has(block.first)) continue;
          plan_.add_operand(source.remote() ? from(source.peer, part.begin) : source.region[part],
                            block.size());
        }
      }
    }
  }

  /// The sum of a block's ranks, for the elements that are held.
  struct Term {
    Node block;
    Operand source;
  };

  Plan& plan_;
  const PlanInput& input_;
  const Lanes& lanes_;
  int own_;
  std::vector<Level> levels_;
  Buffer sums_;
  std::array<std::size_t, 2> used_{};  // Of scratch, and of `partial`.
  const Chunks* parts_ = nullptr;
  std::size_t length_ = 0;

  std::vector<Node> blocks_;
  Region held_;
  std::vector<Term> terms_;
};

/// One more round, in which each lane shows its part of the window to all of the node.
void share_lanes(Plan& plan, const PlanInput& input, const Lanes& lanes) {
  plan.next_round();
  if (lanes.has_own()) plan.send_to_node(out(lanes.part_of(input.window(), lanes.own())));
  for (int lane = 0; lane != lanes.count(); ++lane) {
    if (lane != lanes.own())
      plan.receive(input.node().first + lane, out(lanes.part_of(input.window(), lane)));
  }
}

auto window_parts(const PlanInput& input, const Lanes& lanes) {
  return [&](int lane) { return in(lanes.part_of(input.window(), lane)); };
}

template <Buffer sums>
void plan_all_reduce(Plan& plan, const PlanInput& input) {
  const Lanes lanes(input, input.chunks.total());
  const Region whole = out(lanes.part_of(input.window(), lanes.own()));
  const Chunks parts(whole.count, input.nodes.count());
  Exchange exchange(plan, input, lanes, sums);
  exchange.add_up(window_parts(input, lanes), &parts,
                  whole[parts[exchange.place_of(input.node_index())]]);
  exchange.spread(whole);
  share_lanes(plan, input, lanes);
}

template <Buffer sums>
void plan_unsplit_all_reduce(Plan& plan, const PlanInput& input) {
  const Lanes lanes(input, input.chunks.total());
  const Region whole = out(lanes.part_of(input.window(), lanes.own()));
  Exchange exchange(plan, input, lanes, sums);
  // The input may be on its way out until the end.
  const Region sum = input.in_place ? exchange.allocate(Buffer::scratch, whole.count) : whole;
  exchange.add_up(window_parts(input, lanes), nullptr, sum);
  plan.next_round();
  if (input.in_place) plan.copy(sum, whole);
  share_lanes(plan, input, lanes);
}

template <Buffer sums>
void plan_reduce(Plan& plan, const PlanInput& input) {
  const Lanes lanes(input, input.chunks.total());
  const Bounds own = lanes.part_of(input.window(), lanes.own());
  const Chunks parts(own.size(), input.nodes.count());
  const bool is_root = input.rank == input.root;
  Exchange exchange(plan, input, lanes, sums);
  const Region whole = is_root ? out(own) : exchange.allocate(Buffer::scratch, own.size());
  exchange.add_up(window_parts(input, lanes), &parts,
                  whole[parts[exchange.place_of(input.node_index())]]);
  exchange.spread(whole, input.nodes.index_of(input.root));
  plan.next_round();
  if (!is_root && lanes.has_own() && input.node().has(input.root)) plan.send(input.root, whole);
  for (int lane = 0; is_root && lane != lanes.count(); ++lane) {
    if (lane != lanes.own())
      plan.receive(input.node().first + lane, out(lanes.part_of(input.window(), lane)));
  }
}

/// Each rank first lays the nodes' pieces out by place, so that each node ends up with its own.
template <Buffer sums>
void plan_reduce_scatter(Plan& plan, const PlanInput& input) {
  const Lanes lanes(input, input.longest_share());
  Exchange exchange(plan, input, lanes, sums);
  std::vector<int> by_place(static_cast<std::size_t>(input.nodes.count()));
  for (int i = 0; i != input.nodes.count(); ++i)
    by_place[static_cast<std::size_t>(exchange.place_of(i))] = i;

  std::vector<Region> laid_out;
  std::vector<std::size_t> offsets{0};
  plan.next_round();
  for (int lane = 0; lane != lanes.count(); ++lane) {
    Region& all = laid_out.emplace_back(exchange.allocate(Buffer::scratch, 0));
    for (const int i : by_place) {
      const Region piece = in(lanes.piece(i, lane));
      plan.copy(piece, exchange.allocate(Buffer::scratch, piece.count));
      all.count += piece.count;
      if (lane == lanes.own()) offsets.push_back(all.count);
    }
  }
  const Chunks parts(offsets);
  const Region sum = exchange.allocate(Buffer::scratch, lanes.own_piece().size());
  const auto source_of = [&](int lane) {
    return lane < lanes.count() ? laid_out[static_cast<std::size_t>(lane)] : Region();
  };
  exchange.add_up(source_of, &parts, sum);
  lanes.deliver_chunks(plan, sum);
}

using enum Planner::Slices;
using enum Planner::Takes;

template <Buffer sums>
constexpr Planners planners_with{{plan_all_reduce<sums>, array, any_nodes},
                                 {plan_unsplit_all_reduce<sums>, nothing, any_nodes},
                                 {plan_reduce_scatter<sums>, each_share, any_nodes},
                                 {plan_reduce<sums>, array, any_nodes}};

}  // namespace

const Planners plain = planners_with<Buffer::scratch>;
const Planners rounding_once = planners_with<Buffer::partial>;

Traffic traffic(const Nodes& nodes, std::size_t count) {
  Traffic all;
  for (const Level& level : levels_for(nodes.count())) {
    std::size_t blocks = 0;
    for (int node = 0; node != nodes.count(); node += level.run) {
      blocks = std::max(blocks, blocks_of(nodes, node, level.run).size());
    }
    const auto partners = static_cast<std::size_t>(level.ways - 1);
    ++all.steps;
    all.partners += partners;
    all.unsplit += partners * blocks * count;
    all.split += partners * blocks * count / static_cast<std::size_t>(level.run * level.ways);
  }
  return all;
}

}  // namespace uvcoll::detail::butterfly
