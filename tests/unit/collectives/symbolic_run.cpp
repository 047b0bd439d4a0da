#include "unit/collectives/symbolic_run.hpp"

#include <fmt/format.h>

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
    heard_of_.reserve(world_);
    for (int rank = 0; rank != call.world; ++rank)
      heard_of_.push_back(input_of(rank, 0).contributors);
  }

  SymbolicResult run() && {
    for (bool moved = true; std::exchange(moved, false);) {
      for (SymbolicRank& member : ranks_) moved = advance(member) || moved;
    }
    require(std::ranges::all_of(ranks_, &SymbolicRank::finished),
            "a deadlock, or a transfer that nothing matches");
    for (const SymbolicRank& member : ranks_) {
      check_output(member);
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

  bool try_fold(SymbolicRank& member, const Fold& fold) {
    const int rank = member.shape.rank;
    const auto operands = member.plan.operands(fold);
    const auto is_there = [&](const Operand& operand) {
      if (!operand.remote() || is_void(operand.peer, rank, fold.into)) return true;
      const Send* send = ranks_[index(operand.peer)].open_sends[index(rank)];
      return send != nullptr && !is_void(operand.peer, rank, send->region);
    };
    if (!std::ranges::all_of(operands, is_there)) return false;

    sources_.clear();
    for (const Operand& operand : operands) {
      sources_.push_back(operand.remote() ? receive(member, operand.peer, fold.into)
                                          : member.symbols(operand.region));
      require(sources_.back().size() == fold.into.count, "an operand has another length");
    }
    const Symbols into = member.symbols(fold.into);
    for (std::size_t i = 0; i != into.size(); ++i) into[i] = fold_sources(i, fold.sum);
    return true;
  }

  Symbols receive(SymbolicRank& receiver, int peer, Region into) {
    const int rank = receiver.shape.rank;
    if (is_void(peer, rank, into)) return {};
    SymbolicRank& sender = ranks_[index(peer)];
    const Region region = std::exchange(sender.open_sends[index(rank)], nullptr)->region;
    greeted(peer, rank) = 1;
    heard_of_[index(rank)] |= heard_of_[index(peer)];
    result_.sent[index(peer)] += region.count;
    const int step = std::max(sender.step, receiver.step) + 1;
    for (SymbolicRank* end : {&sender, &receiver})
      end->round_ends = std::max(end->round_ends, step);
    return sender.symbols(region);
  }

  [[nodiscard]] Symbol fold_sources(std::size_t i, Sum sum) const {
    if (sources_.empty()) return {Symbol::identity};
    Symbol value = sources_[0][i];
    require(value.index != Symbol::undefined, "memory is read before it is written");
    if (sources_.size() == 1) return value;
    for (const Symbols source : std::span(sources_).subspan(1)) value = add(value, source[i]);
    ++value.roundings;
    value.divisions = sum == Sum::complete ? 1 : 0;
    return value;
  }

  /// Element `i` of `count` ranks, from `first` rightwards.
  [[nodiscard]] Symbol sum_of(std::size_t i, int first, int count) const {
    if (count == 0) return {Symbol::identity};
    Symbol sum = input_of(first % call_.world, i);
    for (int k = 1; k != count; ++k) sum = add(sum, input_of((first + k) % call_.world, i));
    return sum;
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
      Symbol symbol =
          input_of(kind == Kind::broadcast || kind == Kind::scatter ? call_.root : j, 0);
      if (kind == Kind::exclusive_scan) {
        symbol = sum_of(0, 0, rank);
      } else if (reduces(kind)) {
        symbol = sum_of(0, j + 1, call_.world);
      }
      const std::size_t origin = kind == Kind::all_gather || kind == Kind::gather ? chunk.begin : 0;
      for (std::size_t i = chunk.begin; i != chunk.end; ++i) {
        if (symbol.contributors != 0) symbol.index = i - origin;
        expected.push_back(symbol);
      }
    }
    return expected;
  }

  void check_output(const SymbolicRank& member) {
    require(call_.kind != Kind::barrier ||
                heard_of_[index(member.shape.rank)] == (std::uint64_t{1} << world_) - 1,
            "a rank leaves the barrier without word from all the others");
    const std::vector<Symbol> expected = expected_output(member);
    const bool divides = reduces(call_.kind) && call_.kind != Kind::exclusive_scan && world_ > 1;
    for (std::size_t i = 0; i != expected.size(); ++i) {
      const Symbol& actual = member.output()[i];
      require(actual.index == expected[i].index && actual.contributors == expected[i].contributors,
              "a result has the wrong contributions");
      require(actual.divisions == (divides ? 1 : 0), "a mean is not divided exactly once");
      result_.in_ring_order = result_.in_ring_order && actual.order == expected[i].order;
      result_.roundings = std::max(result_.roundings, actual.roundings);
    }
  }

  const SymbolicCall& call_;
  std::size_t world_;
  std::vector<SymbolicRank> ranks_;
  std::vector<std::uint8_t> greeted_;
  std::vector<std::uint64_t> heard_of_;
  std::vector<Symbols> sources_;
  SymbolicResult result_;
};

}  // namespace

SymbolicResult run_symbolically(const SymbolicCall& call) {
  try {
    return SymbolicRun(call).run();
  } catch (const BadPlan& fault) {
    throw BadPlan(fmt::format("{}: world {}, root {}, count {}, slice {}{}{}", fault.what(),
                              call.world, call.root, call.count,
                              call.slice == unsliced ? 0 : call.slice,
                              call.uneven ? ", uneven" : "", call.in_place ? ", in place" : ""));
  }
}

}  // namespace uvcoll::detail
