#include "simulator/posting.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "collectives/chunks.hpp"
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

class Posting::Allocator final : public Storage {
 public:
  explicit Allocator(Posting& posting) : posting_(posting) {}

  void* allocate(const Extent& extent) override {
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
  const bool may_own = is_message || reduces(step.kind);
  const bool owning =
      step.owning || step.shaped || step.op == custom_op || (may_own && random.one_in(2));
  memory_.assign(gap, unwritten);
  if (owning) {
    in_ = reserve(input_.size());
  } else {
    lay_out_borrowed(random);
  }
  copy_bytes(&memory_[in_.begin], input_);

  const bool counted = step.layout != 0;
  const bool exchanges = step.kind == Kind::all_to_all;
  const bool gathers = step.kind == Kind::all_gather || step.kind == Kind::gather;
  const std::vector<std::size_t> sent = exchanges ? counts(true) : std::vector<std::size_t>();
  const auto expected = exchanges || gathers ? counts(false) : std::vector<std::size_t>();
  const std::vector<std::size_t> lengths = shape_of(input_.size() / step.element.bytes);
  CallLists lists;
  if (exchanges && (owning || counted)) lists.send_counts = sent;
  if (!owning && ((exchanges && counted) || (gathers && (counted || random.one_in(4))))) {
    lists.recv_counts = expected;
  }
  if (step.shaped && !action.receives) lists.shape = lengths;

  Call made = make_call();
  std::vector<std::span<std::byte>> parts;
  if (step.kind == Kind::all_reduce && !owning && in_ == out_ && random.one_in(2)) {
    parts = cut_into_pieces(random);
    lists.pieces = parts;
    made.in = {};
    made.out = {};
  }
  made.lists = &lists;
  validate(made, owning, member_, world_);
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
    out_ = reserve(result_.size() + (action.receives ? random.below(3U) * element : 0));
  } else if (step.kind == Kind::all_gather || step.kind == Kind::gather) {
    std::size_t before = 0;
    for (int from = 0; from != member_; ++from) before += part_count(step, world_, from);
    out_ = reserve(result_.size());
    in_ = within(out_, before, input_);
  } else {
    const bool scatters = step.kind == Kind::reduce_scatter || step.kind == Kind::scatter;
    in_ = reserve(input_.size());
    out_ = within(in_, scatters ? Chunks(step.count, world_).offset(member_) : 0, result_);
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
    made.kind = Kind::recv;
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
  if (action.receives && received != step.count) return false;
  Data expected(memory_.size(), unwritten);
  copy_bytes(&expected[in_.begin], input_);
  if (allocated_) {
    if (!same(*allocated_, result_) || allocated_element_ != step.element) return false;
    if (step.shaped && allocated_shape_ != shape_of(step.count)) return false;
    if (step.kind == Kind::all_to_all && allocated_parts_ != counts(false)) return false;
  } else if (call.kind != Kind::send) {
    if (owns() && result_.size() != in_.size()) return false;
    copy_bytes(&expected[owns() ? in_.begin : out_.begin], result_);
  }
  return same(memory_, expected);
}

void Posting::reclaim() {
  std::memset(memory_.data(), std::to_integer<int>(reclaimed), memory_.size());
  if (allocated_) std::ranges::fill(*allocated_, reclaimed);
}

bool Posting::touched_since_reclaimed() const {
  return !is_all_reclaimed(memory_) || (allocated_ && !is_all_reclaimed(*allocated_));
}

}  // namespace uvcoll::simulator
