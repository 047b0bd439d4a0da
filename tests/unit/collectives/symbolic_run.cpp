#include "unit/collectives/symbolic_run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <utility>

#include "unit/collectives/symbolic_rank.hpp"

namespace uvcoll::detail {

namespace {

Symbol add(const Symbol& a, const Symbol& b) {
  require(a.index == b.index && a.contributors != 0, "unrelated elements are added");
  require((a.contributors & b.contributors) == 0, "a contribution is added twice");
  require(a.divisions + b.divisions == 0, "something is added to a finished mean");
  const auto [low, high] = std::minmax(a.order, b.order);
  return {a.index, a.contributors | b.contributors, mix(mix(2, low), high),
          std::max(a.roundings, b.roundings)};
}

class SymbolicRun {
 public:
  explicit SymbolicRun(const SymbolicCall& call)
      : call_(call), world_(static_cast<std::size_t>(call.world)), greeted_(world_ * world_) {
    ranks_.reserve(world_);
    for (int rank = 0; rank != call.world; ++rank) ranks_.emplace_back(call, rank);
    result_.sent.resize(world_);
    result_.sent_by_node.resize(index(ranks_[0].shape.nodes.count()));
  }

  SymbolicResult run() && {
    for (bool moved = true; std::exchange(moved, false);) {
      for (SymbolicRank& member : ranks_) moved = advance(member) || moved;
    }
    require(std::ranges::all_of(ranks_, &SymbolicRank::finished),
            "a deadlock, or a transfer that nothing matches");
    for (const SymbolicRank& member : ranks_) {
      check_output(member);
      const auto links = std::span(greeted_).subspan(index(member.shape.rank) * world_, world_);
      result_.most_peers =
          std::max(result_.most_peers, index(static_cast<int>(std::ranges::count(links, 1))));
      result_.sent[index(member.shape.rank)] += member.posted;
      result_.steps = std::max(result_.steps, member.step);
      result_.outputs.emplace_back(member.output().begin(), member.output().end());
    }
    return std::move(result_);
  }

 private:
  static std::size_t index(int rank) { return static_cast<std::size_t>(rank); }
  std::uint8_t& greeted(int from, int to) { return greeted_[(index(from) * world_) + index(to)]; }

  /// Only a link's first transfer has a header, so any later one that is empty is nothing at all.
  bool is_void(int from, int to, Region region) {
    return region.count == 0 && greeted(from, to) != 0;
  }

  bool advance(SymbolicRank& member) {
    if (member.finished()) return false;
    const bool folded =
        std::erase_if(member.open_folds, [&](const Fold* f) { return try_fold(member, *f); }) != 0;
    const auto is_over = [&](const Send* send) {
      return send == nullptr || is_void(member.shape.rank, send->peer, send->region);
    };
    if (!member.open_folds.empty() || !std::ranges::all_of(member.open_sends, is_over)) {
      return folded;
    }
    std::ranges::fill(member.open_sends, nullptr);
    member.end_round();
    return true;
  }

  /// What `peer` has posted for `reader` in the round that this is in; or null.
  SymbolicRank::Post* post_for(SymbolicRank& reader, int peer) {
    auto& posts = ranks_[index(peer)].posts;
    const auto round = posts.find(reader.own_round());
    if (round == posts.end()) return nullptr;
    const auto post = std::ranges::find_if(round->second, [&](const SymbolicRank::Post& each) {
      return each.reader == reader.shape.rank || each.reader == Send::whole_node;
    });
    require(post != round->second.end(), "a post is not for its reader");
    return &*post;
  }

  bool is_there(SymbolicRank& member, const Operand& operand, Region into) {
    const int rank = member.shape.rank;
    if (member.shape.node().has(operand.peer)) {
      return (into.count == 0 && member.shape.stage != 0) ||
             post_for(member, operand.peer) != nullptr;
    }
    if (!operand.remote() || is_void(operand.peer, rank, into)) return true;
    const Send* send = ranks_[index(operand.peer)].open_sends[index(rank)];
    return send != nullptr && !is_void(operand.peer, rank, send->region);
  }

  bool try_fold(SymbolicRank& member, const Fold& fold) {
    const auto operands = member.plan.operands(fold);
    for (const Operand& operand : operands) {
      if (!is_there(member, operand, fold.into)) return false;
    }
    sources_.clear();
    for (const Operand& operand : operands) {
      const bool is_partial = operand.region.buffer == Buffer::partial;
      if (fold.adds == Fold::Adds::pairwise) {
        require(is_partial == (operands[0].region.buffer == Buffer::partial),
                "only some operands are partial");
      } else {
        require(sources_.empty() || !is_partial, "a partial sum is not the first operand");
      }
      if (!operand.remote()) {
        sources_.push_back(member.symbols(operand.region));
      } else {
        sources_.push_back(member.shape.node().has(operand.peer)
                               ? read_post(member, operand, fold.into)
                               : receive(member, operand, fold.into));
      }
      require(sources_.back().size() == fold.into.count, "an operand has another length");
    }
    const Symbols into = member.symbols(fold.into);
    if (sources_.size() != 1 || sources_[0].data() != into.data()) check_not_lent(member, into);
    for (std::size_t i = 0; i != into.size(); ++i) into[i] = fold_sources(member, fold, i);
    return true;
  }

  static void hear(SymbolicRank& listener, const std::vector<std::size_t>& rounds_known) {
    std::ranges::transform(listener.rounds_known, rounds_known, listener.rounds_known.begin(),
                           std::ranges::max);
  }

  Symbols read_post(SymbolicRank& reader, const Operand& operand, Region into) {
    if (into.count == 0 && reader.shape.stage != 0) return {};
    SymbolicRank::Post& post = *post_for(reader, operand.peer);
    hear(reader, post.rounds_known);
    const int steps = reader.shape.nodes.count() == 1 ? 1 : 0;
    reader.round_ends = std::max(reader.round_ends, std::max(post.step, reader.step) + steps);
    require(operand.region.begin + into.count <= post.copy.size(), "more is read than was posted");
    return Symbols(post.copy).subspan(operand.region.begin, into.count);
  }

  Symbols receive(SymbolicRank& receiver, const Operand& operand, Region into) {
    const int rank = receiver.shape.rank;
    const int peer = operand.peer;
    if (is_void(peer, rank, into)) return {};
    SymbolicRank& sender = ranks_[index(peer)];
    const Region region = std::exchange(sender.open_sends[index(rank)], nullptr)->region;
    require((region.buffer == Buffer::partial) == (into.buffer == Buffer::partial),
            "a partial sum is taken for a rounded one, or the reverse");
    greeted(peer, rank) = 1;
    hear(receiver, sender.rounds_known);
    result_.sent[index(peer)] += region.count;
    result_.sent_by_node[index(sender.shape.node_index())] += region.count;
    const int step = std::max(sender.step, receiver.step) + 1;
    for (SymbolicRank* end : {&sender, &receiver})
      end->round_ends = std::max(end->round_ends, step);
    return sender.symbols(region);
  }

  /// However the ranks are scheduled, the readers of what is about to be written must be done.
  static void check_not_lent(const SymbolicRank& member, Symbols into) {
    const Node node = member.shape.node();
    for (const auto& [round, posts] : member.posts) {
      for (const SymbolicRank::Post& post : posts) {
        for (int r = node.first; overlap(post.lent, into) && r != node.end; ++r) {
          const bool reads = post.reader == r || post.reader == Send::whole_node;
          require(!reads || r == member.shape.rank || member.rounds_known[index(r)] > round,
                  "what is lent is written");
        }
      }
    }
  }

  [[nodiscard]] Symbol fold_sources(const SymbolicRank& member, const Fold& fold,
                                    std::size_t i) const {
    if (sources_.empty()) return {Symbol::identity};
    const bool rotates = fold.adds == Fold::Adds::in_ring_order;
    require(!rotates || sources_.size() == world_, "a sum in ring order lacks a rank");
    const std::size_t first =
        rotates ? index(member.shape.chunks.holding(fold.position + i)) + 1 : 0;
    const auto source = [&](std::size_t k) { return sources_[(first + k) % sources_.size()][i]; };
    Symbol value = source(0);
    require(value.index != Symbol::undefined, "memory is read before it is written");
    if (fold.adds == Fold::Adds::pairwise) {
      value = fold_pairwise(member.plan.ranks(fold), i);
    } else {
      for (std::size_t k = 1; k != sources_.size(); ++k) value = add(value, source(k));
    }
    const bool adds = sources_.size() > 1;
    if (fold.into.buffer != Buffer::partial && (adds || fold.has_partial)) ++value.roundings;
    if (adds) value.divisions = fold.sum == Sum::complete ? 1 : 0;
    return value;
  }

  /// As `Reduction` does it, which goes only by the `ranks` that the plan claims for each operand.
  [[nodiscard]] Symbol fold_pairwise(std::span<const int> ranks, std::size_t i) const {
    std::vector<std::pair<Symbol, int>> sums;
    for (std::size_t k = 0; k != sources_.size(); ++k) {
      std::pair latest(sources_[k][i], ranks.empty() ? 1 : ranks[k]);
      for (; !sums.empty() && (k + 1 == sources_.size() || sums.back().second == latest.second);
           sums.pop_back()) {
        latest = {add(sums.back().first, latest.first), 2 * latest.second};
      }
      sums.push_back(latest);
    }
    return sums.front().first;
  }

  /// By the definition: add neighbours, carry an odd one up, and repeat.
  [[nodiscard]] Symbol pairwise_sum() const {
    std::vector<Symbol> level;
    for (int rank = 0; rank != call_.world; ++rank) level.push_back(input_of(rank, 0));
    while (level.size() > 1) {
      std::vector<Symbol> above;
      for (std::size_t k = 0; k < level.size(); k += 2) {
        above.push_back(k + 1 == level.size() ? level[k] : add(level[k], level[k + 1]));
      }
      level = std::move(above);
    }
    return level.front();
  }

  /// Element `i` of `count` ranks, from `first` rightwards.
  [[nodiscard]] Symbol sum_of(std::size_t i, int first, int count) const {
    if (count == 0) return {Symbol::identity};
    Symbol sum = input_of(first % call_.world, i);
    for (int k = 1; k != count; ++k) sum = add(sum, input_of((first + k) % call_.world, i));
    return sum;
  }

  [[nodiscard]] Symbol expected_in_chunk(int rank, int j) const {
    const Kind kind = call_.kind;
    if (is_scan(kind)) return sum_of(0, 0, kind == Kind::inclusive_scan ? rank + 1 : rank);
    if (reduces(kind))
      return call_.order == Order::ring ? sum_of(0, j + 1, call_.world) : pairwise_sum_;
    return input_of(kind == Kind::broadcast || kind == Kind::scatter ? call_.root : j, 0);
  }

  [[nodiscard]] std::vector<Symbol> expected_output(const SymbolicRank& member) {
    const int rank = member.shape.rank;
    const Kind kind = call_.kind;
    std::vector<Symbol> expected;
    if ((kind == Kind::reduce || kind == Kind::gather) && rank != call_.root) return expected;
    for (int j = 0; j != call_.world; ++j) {
      if ((kind == Kind::reduce_scatter || kind == Kind::scatter) && j != rank) continue;
      const Bounds chunk =
          kind == Kind::all_to_all ? ranks_[index(j)].cut_of_input[rank] : member.cut_of_input[j];
      if (chunk.size() == 0) continue;
      Symbol symbol = expected_in_chunk(rank, j);
      const std::size_t origin = kind == Kind::all_gather || kind == Kind::gather ? chunk.begin : 0;
      for (std::size_t i = chunk.begin; i != chunk.end; ++i) {
        if (symbol.contributors != 0) symbol.index = i - origin;
        expected.push_back(symbol);
      }
    }
    return expected;
  }

  void check_output(const SymbolicRank& member) {
    require(call_.kind != Kind::barrier || std::ranges::count(member.rounds_known, 0U) == 0,
            "a rank leaves the barrier without word from all the others");
    const std::vector<Symbol> expected = expected_output(member);
    const bool has_many = call_.kind == Kind::inclusive_scan ? member.shape.rank != 0 : world_ > 1;
    const bool divides = reduces(call_.kind) && call_.kind != Kind::exclusive_scan && has_many;
    for (std::size_t i = 0; i != expected.size(); ++i) {
      const Symbol& actual = member.output()[i];
      require(actual.index == expected[i].index && actual.contributors == expected[i].contributors,
              "a result has the wrong contributions");
      require(actual.divisions == (divides ? 1 : 0), "a mean is not divided exactly once");
      result_.keeps_order = result_.keeps_order && actual.order == expected[i].order;
      result_.roundings = std::max(result_.roundings, actual.roundings);
    }
  }

  const SymbolicCall& call_;
  std::size_t world_;
  Symbol pairwise_sum_ = pairwise_sum();
  std::vector<SymbolicRank> ranks_;
  std::vector<std::uint8_t> greeted_;
  std::vector<Symbols> sources_;
  SymbolicResult result_;
};

}  // namespace

SymbolicResult run_symbolically(const SymbolicCall& call) {
  try {
    return SymbolicRun(call).run();
  } catch (const BadPlan& fault) {
    throw BadPlan(fmt::format(
        "{}: world {}, root {}, count {}, slice {}, grain {}, nodes from {}{}{}{}", fault.what(),
        call.world, call.root, call.count, call.slice == unsliced ? 0 : call.slice, call.grain,
        fmt::join(call.node_firsts, " "), call.uneven ? ", uneven" : "",
        call.in_place ? ", in place" : "", call.order == Order::pairwise ? ", pairwise" : ""));
  }
}

}  // namespace uvcoll::detail
