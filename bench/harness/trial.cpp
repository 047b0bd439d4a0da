#include "trial.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <stdexcept>
#include <string>

namespace harness {
namespace {

/// In the order of `Collective`.
constexpr auto collective_names = std::to_array<std::string_view>(
    {"all_reduce", "reduce_scatter", "all_gather", "broadcast", "barrier", "reduce", "gather",
     "scatter", "all_to_all", "exclusive_scan", "sendrecv", "all_reduce_many", "all_reduce_custom",
     "split"});

bool is_chunked(Collective collective) {
  using enum Collective;
  return collective == reduce_scatter || collective == all_gather || collective == gather ||
         collective == scatter || collective == all_to_all;
}

}  // namespace

Collective parse_collective(std::string_view name) {
  const auto* found = std::ranges::find(collective_names, name);
  if (found == collective_names.end()) {
    throw std::invalid_argument("unknown collective: " + std::string(name));
  }
  return static_cast<Collective>(found - collective_names.begin());
}

Trial::Trial(Collective kind, std::size_t size, int own_rank, int ranks)
    : collective(kind), rank(own_rank), world(ranks) {
  if (kind == Collective::barrier) return;
  if (kind == Collective::split) {
    out = allocate(2);
    return;
  }
  const std::size_t chunks = is_chunked(kind) ? static_cast<std::size_t>(world) : 1;
  count = std::max<std::size_t>(size / sizeof(float) / chunks, 1);
  const std::size_t all = count * chunks;
  const std::size_t all_on_root = rank == root ? all : 0;
  bytes = all * sizeof(float);

  const auto separate = [this](std::size_t inputs, std::size_t outputs) {
    in = allocate(inputs);
    out = allocate(outputs);
  };
  switch (kind) {
    case Collective::reduce_scatter: separate(all, count); break;
    case Collective::all_gather: separate(count, all); break;
    case Collective::reduce:
    case Collective::gather: separate(count, all_on_root); break;
    case Collective::scatter: separate(all_on_root, count); break;
    case Collective::broadcast:
      out = allocate(all);
      in = out.first(all_on_root);
      break;
    case Collective::all_reduce_many:
    case Collective::all_reduce_custom: in = out = allocate(all); break;
    default: separate(all, all);
  }
}

std::span<float> Trial::allocate(std::size_t elements) {
  constexpr std::size_t page = 4096;
  const std::size_t padded = (elements * sizeof(float) / page + 1) * page;
  const auto& memory = memory_.emplace_back(static_cast<float*>(std::aligned_alloc(page, padded)));
  if (!memory) throw std::bad_alloc();
  const std::span buffer(memory.get(), elements);
  std::ranges::fill(buffer, -1.0F);
  return buffer;
}

std::vector<std::span<float>> Trial::pieces() const {
  constexpr std::size_t piece = 256 / sizeof(float);
  std::vector<std::span<float>> list;
  for (std::size_t at = 0; at < out.size(); at += piece) {
    list.push_back(out.subspan(at, std::min(piece, out.size() - at)));
  }
  std::ranges::reverse(list);
  return list;
}

// Small whole numbers, so that sums are exact in any order.
float Trial::input_at(int from, std::size_t index) const {
  const auto i = static_cast<std::uint32_t>(index);
  const std::uint32_t mixed =
      i + (i >> 10U) + (i >> 20U) + version_ + 37 * static_cast<std::uint32_t>(from);
  return static_cast<float>(static_cast<int>(mixed % 1024));
}

float Trial::sum_at(int ranks, std::size_t index) const {
  float sum = 0;
  for (int from = 0; from != ranks; ++from) sum += input_at(from, index);
  return sum;
}

float Trial::expected_at(std::size_t index) const {
  const std::size_t own_chunk = count * static_cast<std::size_t>(rank);
  switch (collective) {
    case Collective::reduce_scatter: return sum_at(world, own_chunk + index);
    case Collective::all_gather:
    case Collective::gather: return input_at(static_cast<int>(index / count), index % count);
    case Collective::all_to_all:
      return input_at(static_cast<int>(index / count), own_chunk + index % count);
    case Collective::broadcast: return input_at(root, index);
    case Collective::scatter: return input_at(root, own_chunk + index);
    case Collective::exclusive_scan: return sum_at(rank, index);
    case Collective::sendrecv: return input_at(left(), index);
    case Collective::split: {
      const int members = (world + 1 - rank % 2) / 2;
      const int place = members - 1 - rank / 2;
      return static_cast<float>(index == 0 ? place : members);
    }
    default: return sum_at(world, index);
  }
}

void Trial::rewrite_input() {
  ++version_;
  for (std::size_t i = 0; i != in.size(); ++i) in[i] = input_at(rank, i);
}

std::size_t Trial::count_wrong() const {
  // MPI leaves the first rank's scan undefined.
  if (collective == Collective::exclusive_scan && rank == 0) return 0;
  std::size_t wrong = 0;
  for (std::size_t i = 0; i != out.size(); ++i) {
    if (out[i] != expected_at(i)) ++wrong;
  }
  return wrong;
}

}  // namespace harness
