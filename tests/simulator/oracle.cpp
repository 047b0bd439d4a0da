#include "simulator/oracle.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>
#include <uvcoll/bounds.hpp>
#include <uvcoll/detail/codec.hpp>

#include "collectives/signature.hpp"
#include "collectives/visit_dtype.hpp"

namespace uvcoll::simulator {

namespace {

Data random_bytes(Random random, std::size_t size) {
  Data data(size + sizeof(std::uint64_t));
  for (std::size_t i = 0; i < size; i += sizeof(std::uint64_t)) {
    const std::uint64_t word = random.next();
    std::memcpy(&data[i], &word, sizeof(word));
  }
  data.resize(size);
  return data;
}

template <class T>
void store(Data& data, std::size_t index, T value) {
  std::memcpy(&data[index * sizeof(T)], &value, sizeof(T));
}

/// One step's arithmetic on elements of type `T`.
template <class T>
struct Arithmetic {
  static constexpr bool is_half = !std::is_arithmetic_v<T>;
  using Value = std::conditional_t<is_half, float, T>;

  /// Sums that round show the order of the additions, so they are for where that is promised.
  static void make_finite(Data& data, Random random, bool may_round) {
    if constexpr (!std::integral<T>) {
      for (std::size_t i = 0; i != data.size() / sizeof(T); ++i) {
        const auto value = static_cast<Value>(random.below(is_half ? 2 : 1000));
        store(data, i, T(may_round && !is_half ? value / 7 : value));
      }
    }
  }

  static Value identity(Op op) {
    using Limits = std::numeric_limits<Value>;
    switch (op) {
      case Op::prod: return 1;
      case Op::min: return Limits::has_infinity ? Limits::infinity() : Limits::max();
      case Op::max:
        return Limits::has_infinity ? static_cast<Value>(-Limits::infinity()) : Limits::min();
      case Op::bit_and: return static_cast<Value>(-1);
      default: return 0;
    }
  }

  static Value combine(Op op, Value a, Value b) {
    if (op == Op::min) return std::min(a, b);
    if (op == Op::max) return std::max(a, b);
    if constexpr (std::integral<T>) {
      const std::uint64_t x = static_cast<std::make_unsigned_t<T>>(a);
      const std::uint64_t y = static_cast<std::make_unsigned_t<T>>(b);
      switch (op) {
        case Op::prod: return static_cast<T>(x * y);
        case Op::bit_and: return static_cast<T>(x & y);
        case Op::bit_or: return static_cast<T>(x | y);
        case Op::bit_xor: return static_cast<T>(x ^ y);
        default: return static_cast<T>(x + y);
      }
    } else {
      return a + b;
    }
  }

  static void reduce(Data& into, Bounds bounds, Op op, const std::vector<const Data*>& operands,
                     bool pairwise) {
    std::vector<Value> values(operands.size());
    for (std::size_t i = bounds.begin; i != bounds.end; ++i) {
      for (std::size_t k = 0; k != values.size(); ++k) {
        values[k] = static_cast<Value>(load<T>(&(*operands[k])[i * sizeof(T)]));
      }
      for (std::size_t gap = 1; gap < values.size(); gap = pairwise ? 2 * gap : gap + 1) {
        for (std::size_t k = 0; k + gap < values.size(); k += pairwise ? 2 * gap : values.size()) {
          values[k] = combine(op, values[k], values[k + gap]);
        }
      }
      Value value = values.empty() ? identity(op) : values.front();
      if (op == Op::mean) value = static_cast<Value>(value / static_cast<Value>(operands.size()));
      store(into, i, T(value));
    }
  }
};

class Oracle {
 public:
  Oracle(const Scenario& scenario, const Step& step)
      : step_(step),
        world_(scenario.world_of(step)),
        is_pairwise_(scenario.options.order == Order::pairwise && !is_scan(step.kind)),
        keeps_order_(is_pairwise_ || scenario.options.algorithm <= Algorithm::direct),
        chunks_(chunks_of(step, world_)) {}

  Exchange work_out() && {
    if (step_.kind == Kind::send) return {{input_of(0)}, {}};
    for (int member = 0; member != world_; ++member) inputs_.push_back(input_of(member));
    const Data whole = whole_result();
    std::vector<Data> results;
    results.reserve(inputs_.size());
    for (int member = 0; member != world_; ++member) results.push_back(result_of(member, whole));
    return {std::move(inputs_), std::move(results)};
  }

 private:
  /// Where the part for `to` begins in the all-to-all input of `from`.
  [[nodiscard]] std::size_t part_offset(int from, int to) const {
    std::size_t offset = 0;
    for (int j = 0; j != to; ++j) offset += part_count(step_, world_, from, j);
    return offset;
  }

  [[nodiscard]] std::size_t input_count(int member) const {
    switch (step_.kind) {
      case Kind::all_gather:
      case Kind::gather:
      case Kind::split: return part_count(step_, world_, member);
      case Kind::all_to_all: return part_offset(member, world_);
      case Kind::broadcast:
      case Kind::scatter: return member == step_.root ? chunks_.back().end : 0;
      default: return chunks_.back().end;
    }
  }

  [[nodiscard]] Data input_of(int member) const {
    const Random random = Random(step_.values).fork(member);
    Data data = random_bytes(random, input_count(member) * step_.element.bytes);
    if (reduces(step_.kind) && step_.op != custom_op) {
      visit_dtype(step_.element.type,
                  [&]<class T>() { Arithmetic<T>::make_finite(data, random, keeps_order_); });
    }
    return data;
  }

  /// Reduces the inputs of `count` members, from `first` rightwards.
  void reduce(Data& into, Bounds bounds, int first, int count) const {
    std::vector<const Data*> operands;
    operands.reserve(inputs_.size());
    for (int k = 0; k != count; ++k) operands.push_back(&at(inputs_, (first + k) % world_));
    if (step_.op == custom_op) {
      const std::size_t begin = bounds.begin * step_.element.bytes;
      for (const Data* operand : operands) {
        add_bytes(into.data() + begin, into.data() + begin, operand->data() + begin,
                  bounds.size() * step_.element.bytes);
      }
      return;
    }
    visit_dtype(step_.element.type, [&]<class T>() {
      Arithmetic<T>::reduce(into, bounds, step_.op, operands, is_pairwise_);
    });
  }

  [[nodiscard]] Data whole_result() const {
    if (step_.kind == Kind::all_to_all || is_scan(step_.kind)) return {};
    Data whole(reduces(step_.kind) ? inputs_[0].size() : 0);
    for (int j = 0; j != world_; ++j) {
      if (!reduces(step_.kind)) {
        append(whole, at(inputs_, j));
      } else {
        reduce(whole, at(chunks_, j), is_pairwise_ ? 0 : j + 1, world_);
      }
    }
    return whole;
  }

  [[nodiscard]] Bytes elements(Bytes data, std::size_t begin, std::size_t count) const {
    return data.subspan(begin * step_.element.bytes, count * step_.element.bytes);
  }

  [[nodiscard]] Data result_of(int member, const Data& whole) const {
    Data result;
    switch (step_.kind) {
      case Kind::reduce:
      case Kind::gather: return member == step_.root ? whole : Data();
      case Kind::reduce_scatter:
      case Kind::scatter:
        append(result, elements(whole, at(chunks_, member).begin, at(chunks_, member).size()));
        return result;
      case Kind::exclusive_scan:
      case Kind::inclusive_scan:
        result.resize(inputs_[0].size());
        reduce(result, {0, step_.count}, 0,
               step_.kind == Kind::inclusive_scan ? member + 1 : member);
        return result;
      case Kind::all_to_all:
        for (int from = 0; from != world_; ++from) {
          append(result, elements(at(inputs_, from), part_offset(from, member),
                                  part_count(step_, world_, from, member)));
        }
        return result;
      default: return whole;
    }
  }

  const Step& step_;
  int world_;
  bool is_pairwise_;
  bool keeps_order_;
  std::vector<Bounds> chunks_;
  std::vector<Data> inputs_;
};

}  // namespace

Exchange work_out(const Scenario& scenario, const Step& step) {
  return Oracle(scenario, step).work_out();
}

std::size_t part_count(const Step& step, int world, int from, int to) {
  if (from == step.abstainer) return 0;
  const auto parts = static_cast<std::size_t>(world);
  const std::size_t share = step.count / parts;
  if (step.layout != 0) return share + Random(step.layout).fork((from * world) + to).below(4U);
  const bool longer =
      step.kind != Kind::all_to_all && static_cast<std::size_t>(from) < step.count % parts;
  return share + (longer ? 1 : 0);
}

std::vector<Bounds> chunks_of(const Step& step, int world) {
  if (step.kind != Kind::scatter && step.kind != Kind::reduce_scatter)
    return chunk_bounds(step.count, world);
  std::vector<Bounds> chunks;
  for (std::size_t end = 0; std::ssize(chunks) != world; end = chunks.back().end) {
    chunks.push_back({end, end + part_count(step, world, static_cast<int>(chunks.size()))});
  }
  return chunks;
}

void add_bytes(std::byte* out, const std::byte* left, const std::byte* right, std::size_t bytes) {
  for (std::size_t i = 0; i != bytes; ++i) {
    out[i] = static_cast<std::byte>(std::to_integer<int>(left[i]) + std::to_integer<int>(right[i]));
  }
}

}  // namespace uvcoll::simulator
