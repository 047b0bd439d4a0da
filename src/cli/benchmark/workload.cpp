#include "cli/benchmark/workload.hpp"

#include <algorithm>
#include <utility>

namespace uvcoll::benchmark {
namespace {

constexpr std::size_t page = 4096;

/// How many chunks of `count` elements a rank's input and output hold.
std::pair<std::size_t, std::size_t> chunks_in_and_out(const Workload& work) {
  const auto all = static_cast<std::size_t>(work.world);
  const std::size_t on_root = work.rank == work.root ? 1 : 0;
  switch (work.collective) {
    case Collective::reduce_scatter: return {all, 1};
    case Collective::all_gather: return {1, all};
    case Collective::broadcast: return {on_root, 1};
    case Collective::reduce: return {1, on_root};
    case Collective::gather: return {1, on_root * all};
    case Collective::scatter: return {on_root * all, 1};
    case Collective::all_to_all: return {all, all};
    default: return {1, 1};
  }
}

}  // namespace

Workload::Workload(const Case& what, int own_rank, int ranks, std::pmr::memory_resource* memory)
    : Case(what),
      rank(own_rank),
      world(ranks),
      memory_(memory != nullptr ? memory : std::pmr::new_delete_resource()),
      input_(Pattern::input(type, op, rank, world)) {
  const std::size_t chunk = count * size_of(type);
  const auto [inputs, outputs] = chunks_in_and_out(*this);
  if (in_place) {
    const std::span whole = allocate(std::max(inputs, outputs) * chunk);
    const std::size_t own_chunk = inputs * outputs > 1 ? static_cast<std::size_t>(rank) * chunk : 0;
    in_bytes = whole.subspan(inputs < outputs ? own_chunk : 0, inputs * chunk);
    out_bytes = whole.subspan(outputs < inputs ? own_chunk : 0, outputs * chunk);
  } else {
    in_bytes = allocate(inputs * chunk);
    out_bytes = allocate(outputs * chunk);
  }
  if (!out_bytes.empty()) expected_ = expected_output();
}

void Workload::Deallocate::operator()(std::byte* buffer) const {
  memory->deallocate(buffer, bytes, page);
}

std::span<std::byte> Workload::allocate(std::size_t size) {
  const std::size_t bytes = (size / page + 1) * page;
  const std::span buffer(static_cast<std::byte*>(memory_->allocate(bytes, page)), size);
  buffers_.emplace_back(buffer.data(), Deallocate{memory_, bytes});
  std::ranges::fill(buffer, std::byte{0xff});  // Or the first call would pay for the page faults.
  return buffer;
}

std::vector<Workload::ExpectedChunk> Workload::expected_output() const {
  const std::size_t own_chunk = count * static_cast<std::size_t>(rank);
  const auto input = [&](int from) { return Pattern::input(type, op, from, world); };
  const auto reduced = [&](int ranks) { return Pattern::reduction(type, op, ranks, world); };
  const auto from_everyone = [&](std::size_t first) {
    std::vector<ExpectedChunk> chunks;
    for (int from = 0; from != world; ++from) chunks.push_back({input(from), first});
    return chunks;
  };
  switch (collective) {
    case Collective::reduce_scatter: return {{reduced(world), own_chunk}};
    case Collective::all_gather:
    case Collective::gather: return from_everyone(0);
    case Collective::all_to_all: return from_everyone(own_chunk);
    case Collective::broadcast: return {{input(root)}};
    case Collective::scatter: return {{input(root), own_chunk}};
    case Collective::exclusive_scan: return {{reduced(rank)}};
    case Collective::sendrecv: return {{input(left())}};
    default: return {{reduced(world)}};
  }
}

std::optional<std::size_t> Workload::count_wrong(bool check_input) const {
  if (collective == Collective::barrier) return std::nullopt;
  if (collective == Collective::split) {
    const int members = (world + 1 - rank % 2) / 2;
    return split_world == members && split_rank == members - 1 - rank / 2 ? 0 : 1;
  }
  if (collective == Collective::split_barrier_close) {
    return split_world == world && split_rank == world - 1 - rank ? 0 : 1;
  }
  const std::size_t chunk = count * size_of(type);
  if (out_bytes.size() != expected_.size() * chunk) return count;
  std::size_t wrong = check_input && !in_place ? input_.count_wrong(in_bytes, shift_) : 0;
  for (std::size_t i = 0; const auto& [pattern, first] : expected_) {
    wrong += pattern.count_wrong(out_bytes.subspan(i++ * chunk, chunk), first + shift_);
  }
  return wrong;
}

}  // namespace uvcoll::benchmark
