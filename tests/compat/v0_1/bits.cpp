// `bits WORLD` reduces seeded inputs in one job, which the UVCOLL_ variables set up, and prints a
// digest of all ranks' results for each type and call. Inputs are put together from integers, so
// they are the same with any standard library and on any little-endian processor.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <exception>
#include <span>
#include <string>
#include <type_traits>
#include <uvcoll/uvcoll.hpp>
#include <vector>

namespace {

using uvcoll::Comm;
using uvcoll::Op;

constexpr std::size_t KiB = 1024;
constexpr std::size_t few = 101;

/// Scatters the bits of `x`, one to one.
std::uint64_t mixed(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
  return x ^ (x >> 31U);
}

class Digest {
 public:
  template <class T>
  void add(std::span<T> values) {
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    std::size_t left = values.size_bytes();
    state_ = mixed(state_ + left);
    for (std::uint64_t word = 0; left >= sizeof word; left -= sizeof word, bytes += sizeof word) {
      std::memcpy(&word, bytes, sizeof word);
      state_ = mixed(state_ + word);
    }
    for (; left != 0; --left) state_ = mixed(state_ + static_cast<unsigned char>(*bytes++));
  }

  template <class T>
  void add(const std::vector<T>& values) {
    add(std::span(values));
  }

  [[nodiscard]] unsigned value() const { return static_cast<unsigned>(state_ >> 32U); }

 private:
  std::uint64_t state_ = 1;
};

/// In the order of the columns of bits.txt.
struct Digests {
  Digest all_reduce, reduce, reduce_scatter, exclusive_scan, other_forms;
};

template <class T, class Bits, unsigned fraction_bits>
class Format {
 public:
  using Value = T;

  /// From 1/4 to 4, of either sign: every sum and product rounds, and few overflow.
  static std::vector<T> ordinary(std::size_t count, int rank) {
    return make(count, rank, [](std::uint64_t random) {
      const std::uint64_t exponent = (top_exponent / 2) - 2 + (random >> 62U);
      return (random & fraction) | (exponent << fraction_bits) | ((random >> 61U) << sign_bit);
    });
  }

  /// Zeros, subnormals, the smallest and largest numbers, infinities and NaNs.
  static std::vector<T> extreme(std::size_t count, int rank) {
    return make(count, rank, [](std::uint64_t random) {
      constexpr std::array<std::uint64_t, 8> exponents{
          0, 0, 0, 1, 1, top_exponent / 2, top_exponent - 1, top_exponent};
      const std::uint64_t kept = ((random >> 58U) & 3U) == 0 ? 0 : fraction;
      return (random & kept) | (exponents[random >> 61U] << fraction_bits) |
             ((random >> 60U) << sign_bit);
    });
  }

 private:
  static constexpr unsigned sign_bit = (8 * sizeof(T)) - 1;
  static constexpr std::uint64_t fraction = (std::uint64_t{1} << fraction_bits) - 1;
  static constexpr std::uint64_t top_exponent = (1U << (sign_bit - fraction_bits)) - 1;

  template <class Shape>
  static std::vector<T> make(std::size_t count, int rank, Shape shape) {
    std::vector<T> values(count);
    std::uint64_t counter = static_cast<std::uint64_t>(rank + 1) << 32U;
    for (T& value : values) value = std::bit_cast<T>(static_cast<Bits>(shape(mixed(++counter))));
    return values;
  }
};

template <class T>
void reduce_four_ways(Comm& comm, std::span<const T> in, Op op, Digests& digests) {
  std::vector<T> out(in.size());
  comm.all_reduce_into(in, out, op).get();
  digests.all_reduce.add(out);

  const int root = static_cast<int>(in.size()) % comm.world();
  comm.reduce_into(in, out, root, op).get();
  if (comm.rank() == root) digests.reduce.add(out);

  const std::span<T> chunk = std::span(out).first(comm.chunk(in.size()).size());
  comm.reduce_scatter_into(in, chunk, op).get();
  digests.reduce_scatter.add(chunk);

  if (op == Op::mean) return;
  comm.exclusive_scan_into(in, out, op).get();
  digests.exclusive_scan.add(out);
}

template <class T>
void reduce_in_other_forms(Comm& comm, const std::vector<T>& in, Digest& digest) {
  digest.add(comm.all_reduce(in).get());
  digest.add(comm.reduce(in, 0).get());
  digest.add(comm.reduce_scatter(in).get());
  digest.add(comm.exclusive_scan(in).get());
  digest.add(std::vector<T>{comm.all_reduce(in.front()).get()});

  const uvcoll::Array array = comm.all_reduce(uvcoll::Array(in, {in.size()})).get();
  digest.add(array.bytes());

  std::vector<T> whole = in;
  std::array pieces{std::span(whole).first(7), std::span(whole).subspan(7)};
  comm.all_reduce_many_into(pieces).get();
  digest.add(whole);

  if constexpr (std::is_floating_point_v<T>) {
    digest.add(comm.all_reduce(in, [](T a, T b) { return a + b; }).get());
  }
}

/// The sizes in bytes at which version 0.1 changes from one plan to another.
std::vector<std::size_t> thresholds(int world) {
  const auto peers = static_cast<std::size_t>(std::max(world - 1, 1));
  return {16 * KiB, 48 * KiB / peers, 256 * KiB / peers};
}

template <class F>
Digests digests_of(Comm& comm, const uvcoll::Options& options) {
  using T = typename F::Value;
  Digests digests;
  const std::vector<T> small = F::ordinary(few, comm.rank());
  const std::vector<T> extreme = F::extreme(few, comm.rank());
  for (const Op op : {Op::sum, Op::mean, Op::prod}) reduce_four_ways<T>(comm, small, op, digests);
  for (const Op op : {Op::sum, Op::mean, Op::prod, Op::min, Op::max}) {
    reduce_four_ways<T>(comm, extreme, op, digests);
  }
  reduce_four_ways<T>(comm, std::span(small).first(2), Op::sum, digests);
  reduce_in_other_forms(comm, small, digests.other_forms);
  if (options.mode == uvcoll::Mode::send_first) return digests;  // More could fill a pipe.

  const std::vector<std::size_t> limits = thresholds(comm.world());
  const std::vector<T> large = F::ordinary((std::ranges::max(limits) / sizeof(T)) + 1, comm.rank());
  for (const std::size_t bytes : limits) {
    reduce_four_ways<T>(comm, std::span(large).first(bytes / sizeof(T)), Op::sum, digests);
    reduce_four_ways<T>(comm, std::span(large).first((bytes / sizeof(T)) + 1), Op::sum, digests);
  }
  for (const Op op : {Op::mean, Op::prod}) reduce_four_ways<T>(comm, large, op, digests);

  // Chunks that travel in several slices.
  if (comm.world() == 3 && options.transport == uvcoll::Transport::automatic) {
    reduce_four_ways<T>(comm, F::ordinary(900 * KiB / sizeof(T), comm.rank()), Op::sum, digests);
  }
  return digests;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const uvcoll::Options options = uvcoll::Options::from_env();
  const auto ranks = uvcoll::spawn(std::stoi(argv[1]), [&](Comm& comm) {
    return std::array{digests_of<Format<float, std::uint32_t, 23>>(comm, options),
                      digests_of<Format<double, std::uint64_t, 52>>(comm, options),
                      digests_of<Format<uvcoll::float16, std::uint16_t, 10>>(comm, options),
                      digests_of<Format<uvcoll::bfloat16, std::uint16_t, 7>>(comm, options)};
  });
  for (std::size_t type = 0; type != ranks.front().size(); ++type) {
    for (const auto call : {&Digests::all_reduce, &Digests::reduce, &Digests::reduce_scatter,
                            &Digests::exclusive_scan, &Digests::other_forms}) {
      Digest all;
      for (const auto& rank : ranks) all.add(std::span(&(rank[type].*call), 1));
      std::printf(" %08x", all.value());
    }
  }
  std::printf("\n");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
