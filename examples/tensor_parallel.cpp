// Inference through relu(x W1) W2, with the hidden layer cut over the ranks. In pairwise order, a
// row's output has the same bits in any batch, and on 1, 2, 4 or 8 ranks.
//
// Build it with -ffp-contract=off, or the compiler may fuse a multiply and an add in one version of
// a loop and not in another.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "arguments.hpp"

namespace {

constexpr std::size_t width = 16;  // Of a row of input or output.
constexpr std::size_t shards = 8;  // Of the hidden layer, however many ranks there are.
constexpr std::size_t shard_units = 8;

/// Stands in for stored numbers: element [i][j] of x (table 0), W1 (1) or W2 (2), in [-1, 1).
float load(std::uint64_t table, std::uint64_t i, std::uint64_t j) {
  const std::uint64_t key = ((table << 32) + (i << 16) + j + 1) * 0x9e3779b97f4a7c15;
  return static_cast<float>((key * key) >> 40) / 0x1p23F - 1;
}

/// A shard's term of the output. Each row takes the same steps, whatever else is in the batch.
std::vector<float> shard_output(uvcoll::Bounds batch, std::size_t shard) {
  std::vector<float> y(batch.size() * width);
  for (std::size_t row = 0; row != batch.size(); ++row) {
    for (std::size_t unit = shard * shard_units; unit != (shard + 1) * shard_units; ++unit) {
      // A column of W1 feeds a row of W2 on the same rank, so nothing travels in between.
      float h = 0;
      for (std::size_t i = 0; i != width; ++i)
        h += load(0, batch.begin + row, i) * load(1, i, unit);
      h = std::max(h, 0.0F);
      for (std::size_t j = 0; j != width; ++j) y[row * width + j] += h * load(2, unit, j);
    }
  }
  return y;
}

/// The lower levels of the tree that the all-reduce finishes.
std::vector<float> sum_pairwise(uvcoll::Bounds batch, uvcoll::Bounds mine) {
  if (mine.size() == 1) return shard_output(batch, mine.begin);
  const std::size_t middle = mine.begin + mine.size() / 2;
  std::vector<float> sum = sum_pairwise(batch, {mine.begin, middle});
  const std::vector<float> right = sum_pairwise(batch, {middle, mine.end});
  for (std::size_t i = 0; i != sum.size(); ++i) sum[i] += right[i];
  return sum;
}

/// The bits of the outputs of `rows` rows, which go through the model `batch_size` at a time.
std::vector<std::uint32_t> infer(uvcoll::Comm& comm, std::size_t rows, std::size_t batch_size) {
  std::vector<std::uint32_t> bits;
  for (std::size_t first = 0; first < rows; first += batch_size) {
    const uvcoll::Bounds batch{first, std::min(first + batch_size, rows)};
    const std::vector<float> y = comm.all_reduce(sum_pairwise(batch, comm.chunk(shards))).get();
    for (const float value : y) bits.push_back(std::bit_cast<std::uint32_t>(value));
  }
  return bits;
}

/// Prints, for three batch sizes, how many outputs differ from `expected`, and returns the total.
int compare(int ranks, uvcoll::Order order, const std::vector<std::uint32_t>& expected) {
  const std::size_t rows = expected.size() / width;
  const auto body = [&](uvcoll::Comm& comm) {
    return std::vector{infer(comm, rows, 1), infer(comm, rows, 5), infer(comm, rows, rows)};
  };
  uvcoll::Options options = uvcoll::Options::from_env();
  options.order = order;
  const auto results = uvcoll::spawn(ranks, body, options);

  int total = 0;
  std::printf("%-8s %6d", order == uvcoll::Order::ring ? "ring" : "pairwise", ranks);
  for (const std::vector<std::uint32_t>& bits : results.front()) {
    int changed = 0;
    for (std::size_t i = 0; i != bits.size(); ++i) changed += bits[i] != expected[i] ? 1 : 0;
    std::printf(" %9d", changed);
    total += changed;
  }
  std::printf("\n");
  return total;
}

}  // namespace

int main(int argc, char** argv) try {
  int most_ranks = 8;
  int rows = 32;
  examples::parse_arguments(argc, argv, "",
                            {{"--ranks", &most_ranks, 1, 8}, {"--rows", &rows, 1, 10'000}});
  if (8 % most_ranks != 0) throw std::invalid_argument("--ranks must be 1, 2, 4 or 8");

  // One process, without the library.
  std::vector<std::uint32_t> expected;
  std::uint32_t checksum = 0;
  for (const float value : sum_pairwise({0, static_cast<std::size_t>(rows)}, {0, shards})) {
    expected.push_back(std::bit_cast<std::uint32_t>(value));
    checksum = checksum * 31 + expected.back();
  }
  std::printf("%zu outputs with checksum %08x; how many change:\n", expected.size(), checksum);

  std::printf("order     ranks   batch 1   batch 5  all rows\n");
  for (const uvcoll::Order order : {uvcoll::Order::pairwise, uvcoll::Order::ring}) {
    for (int ranks = 1; ranks <= most_ranks; ranks *= 2) {
      if (compare(ranks, order, expected) != 0 && order == uvcoll::Order::pairwise) {
        throw std::logic_error("pairwise order changed an output");
      }
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "tensor_parallel: %s\n", error.what());
  return 1;
}
