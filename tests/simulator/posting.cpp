#include "simulator/posting.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "collectives/signature.hpp"
#include "engine/validation.hpp"

namespace uvcoll::simulator {

namespace {

constexpr std::size_t gap = 8;
constexpr std::byte unwritten{0xa5};
constexpr std::byte reclaimed{0x5a};

bool same(Bytes a, Bytes b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

bool is_all_reclaimed(Bytes bytes) {
  return bytes.empty() ||
         (bytes[0] == reclaimed && same(bytes.subspan(1), bytes.first(bytes.size() - 1)));
}

}  // namespace

Data Spread::of(Bytes packed, std::size_t bytes) const {
  Data all((bytes / stride.block + 1) * stride.step, unwritten);
  for (std::size_t at = 0; at < packed.size(); at += stride.block) {
    copy_bytes(&all[at / stride.block * stride.step],
               packed.subspan(at, std::min(stride.block, packed.size() - at)));
  }
  return all;
}

class Posting::Allocator final : public Storage {
 public:
  explicit Allocator(Posting& posting) : posting_(posting) {}

  void* allocate(const Extent& extent) override {
    posting_.allocated_source_ = extent.source;
    posting_.allocated_element_ = extent.element;
    posting_.allocated_shape_.assign(extent.shape.begin(), extent.shape.end());
    posting_.allocated_parts_.assign(extent.parts.begin(), extent.parts.end());
    return posting_.allocated_.emplace(extent.count * extent.element.bytes, unwritten).data();
  }

 private:
  Posting& posting_;
};

Posting::Posting(const Scenario& scenario, Action given, const Exchange& exchange, int member,
                 Random& random)
    : action(given),
      step(scenario.steps[given.step]),
      world_(scenario.world_of(step)),
      member_(member) {
  const bool is_message = step.kind == Kind::send;
  if (is_message) {
    (action.receives ? result_ : input_) = exchange.inputs[0];
  } else {
    input_ = at(exchange.inputs, member);
    result_ = at(exchange.results, member);
  }
  const bool counted = step.layout != 0;
  const bool scatters = step.kind == Kind::scatter || step.kind == Kind::reduce_scatter;
  const bool may_own = is_message || (reduces(step.kind) && !(scatters && counted));
  const bool owning = step.owning || step.shaped ||
                      (step.op == custom_op && !scenario.has_later_calls) ||
                      (may_own && random.one_in(2));
  memory_.assign(gap, unwritten);
  if (owning) {
    in_ = reserve(input_.size());
  } else {
    lay_out_borrowed(random);
  }
  copy_bytes(&memory_[in_.begin], input_);
  make_request(owning, scenario.has_later_calls, random);
}

void Posting::make_request(bool owning, bool may_stride, Random& random) {
  const bool counted = step.layout != 0;
  const bool scatters = step.kind == Kind::scatter || step.kind == Kind::reduce_scatter;
  const bool exchanges = step.kind == Kind::all_to_all;
  const bool gathers = step.kind == Kind::all_gather || step.kind == Kind::gather;
  const std::vector<std::size_t> sent = exchanges ? counts(true) : std::vector<std::size_t>();
  const auto expected =
      exchanges || gathers || scatters ? counts(false) : std::vector<std::size_t>();
  const std::vector<std::size_t> lengths = shape_of(input_.size() / step.element.bytes);
  CallLists lists;
  if (exchanges && (owning || counted)) lists.send_counts = sent;
  if (!owning && ((exchanges && counted) || (gathers && (counted || random.one_in(4))))) {
    lists.recv_counts = expected;
  }
  if (scatters && counted && !owning) lists.send_counts = expected;
  if (step.shaped && !action.receives) lists.shape = lengths;

  Call made = make_call();
  std::vector<std::span<std::byte>> parts;
  if (step.kind == Kind::all_reduce && !owning && in_ == out_ && random.one_in(2)) {
    parts = cut_into_pieces(random);
    lists.pieces = parts;
    made.in = {};
    made.out = {};
  }
  if (!owning && parts.empty() && may_stride && random.one_in(4)) spread_out(made, lists, random);
  made.owning = owning;
  made.lists = &lists;
  validate(made, member_, world_);
  assign(made, owning ? std::make_unique<Allocator>(*this) : nullptr);
}

Bounds Posting::reserve(std::size_t bytes) {
  const std::size_t begin = memory_.size();
  memory_.resize(begin + (((bytes / gap) + 1) * gap), unwritten);
  return {begin, begin + bytes};
}

void Posting::lay_out_borrowed(Random& random) {
  const std::size_t element = step.element.bytes;
  const auto within = [&](Bounds whole, std::size_t index, Bytes part) {
    return Bounds{whole.begin + (index * element), whole.begin + (index * element) + part.size()};
  };
  const bool takes_part = !has_root(step.kind) || member_ == step.root;
  if (step.kind == Kind::broadcast) {
    in_ = out_ = reserve(result_.size());
  } else if (step.kind == Kind::send || step.kind == Kind::all_to_all || !takes_part ||
             random.one_in(2)) {
    in_ = reserve(input_.size());
    const std::size_t least =
        action.receives ? std::max(result_.size(), step.room * element) : result_.size();
    out_ = reserve(least + (action.receives ? random.below(3U) * element : 0));
  } else if (step.kind == Kind::all_gather || step.kind == Kind::gather) {
    std::size_t before = 0;
    for (int from = 0; from != member_; ++from) before += part_count(step, world_, from);
    out_ = reserve(result_.size());
    in_ = within(out_, before, input_);
  } else {
    const bool scatters = step.kind == Kind::reduce_scatter || step.kind == Kind::scatter;
    in_ = reserve(input_.size());
    out_ =
        within(in_, scatters ? chunks_of(step, world_)[static_cast<std::size_t>(member_)].begin : 0,
               result_);
  }
}

void Posting::spread_out(Call& made, CallLists& lists, Random& random) {
  const auto random_stride = [&] {
    const std::size_t block = random.pick({1U, 1U, 2U, 7U}) * step.element.bytes;
    return Stride{block + (random.between(1U, 2U) * step.element.bytes), block};
  };
  const bool may_share = step.kind == Kind::all_to_all ? in_.size() == out_.size() : in_ == out_;
  const bool is_one_buffer =
      step.kind == Kind::broadcast || (step.kind != Kind::send && may_share && random.one_in(2));
  const bool is_message = step.kind == Kind::send;
  const bool spreads_out = is_message ? action.receives : is_one_buffer || !random.one_in(3);
  if (spreads_out) {
    lists.out_stride = spread_out_.stride = random_stride();
    spread_out_.memory = spread_out_.of(is_one_buffer ? input_ : Bytes(), out_.size());
    made.out.data = spread_out_.memory.data();
  }
  if (is_one_buffer) {
    lists.in_stride = lists.out_stride;
    made.in.data = made.out.data;
  } else if (!spreads_out || (!is_message && random.one_in(2))) {
    lists.in_stride = spread_in_.stride = random_stride();
    spread_in_.memory = spread_in_.of(input_, in_.size());
    made.in.data = spread_in_.memory.data();
  }
}

Call Posting::make_call() {
  // As with an empty vector, no elements have no address.
  const auto address = [&](Bounds b) { return b.size() == 0 ? nullptr : &memory_[b.begin]; };
  Call made{step.kind,
            step.element,
            {address(in_), in_.size() / step.element.bytes},
            {address(out_), out_.size() / step.element.bytes},
            step.op,
            step.root,
            step.tag};
  if (step.op == custom_op) made.combiner = this;
  if (action.receives) {
    made.kind = action.from_any ? Kind::recv_any : Kind::recv;
    if (step.shaped) made.element = {1, senders_type};
  } else if (step.kind == Kind::send) {
    made.peer = step.receiver;
  } else if (step.shaped && member_ != step.root) {
    made.element = element_of(DType::float32);
  }
  return made;
}

std::vector<std::size_t> Posting::counts(bool sent) const {
  std::vector<std::size_t> by_peer;
  by_peer.reserve(static_cast<std::size_t>(world_));
  const int self = step.kind == Kind::all_to_all ? member_ : 0;
  for (int peer = 0; peer != world_; ++peer) {
    by_peer.push_back(sent ? part_count(step, world_, self, peer)
                           : part_count(step, world_, peer, self));
  }
  return by_peer;
}

std::vector<std::span<std::byte>> Posting::cut_into_pieces(Random& random) {
  const MutableBytes whole = std::span(memory_).subspan(in_.begin, in_.size());
  const std::size_t cut = random.below(step.count + 1) * step.element.bytes;
  return {whole.first(cut), whole.subspan(cut)};
}

std::vector<std::size_t> Posting::shape_of(std::size_t count) const {
  if (!step.shaped) return {};
  std::vector<std::size_t> lengths(1 + (step.values % 4), 1);
  lengths.back() = count;
  return lengths;
}

bool Posting::is_correct() const {
  if (action.receives && received.count * step.element.bytes != result_.size()) return false;
  if (action.receives && allocated_ && allocated_source_ != received.source) return false;
  if (spread_in_.stride.has_gaps() && !same(spread_in_.memory, spread_in_.of(input_, in_.size())))
    return false;
  Data expected(memory_.size(), unwritten);
  copy_bytes(&expected[in_.begin], input_);
  if (allocated_) {
    if (!same(*allocated_, result_) || allocated_element_ != step.element) return false;
    if (step.shaped && allocated_shape_ != shape_of(step.count)) return false;
    if (step.kind == Kind::all_to_all && allocated_parts_ != counts(false)) return false;
  } else if (spread_out_.stride.has_gaps()) {
    if (!same(spread_out_.memory, spread_out_.of(result_, out_.size()))) return false;
  } else if (call.kind != Kind::send) {
    if (owns() && result_.size() != in_.size()) return false;
    copy_bytes(&expected[owns() ? in_.begin : out_.begin], result_);
  }
  return same(memory_, expected);
}

void Posting::reclaim() {
  std::memset(memory_.data(), std::to_integer<int>(reclaimed), memory_.size());
  if (allocated_) std::ranges::fill(*allocated_, reclaimed);
  for (Spread* spread : {&spread_in_, &spread_out_}) std::ranges::fill(spread->memory, reclaimed);
}

bool Posting::touched_since_reclaimed() const {
  return !is_all_reclaimed(memory_) || !is_all_reclaimed(spread_in_.memory) ||
         !is_all_reclaimed(spread_out_.memory) || (allocated_ && !is_all_reclaimed(*allocated_));
}

}  // namespace uvcoll::simulator
