// The bits that reductions yield.

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <random>

#include "contract/harness.hpp"
#include "contract/reference.hpp"
#include "support/catch.hpp"
#include "support/denormals.hpp"

namespace contract {
namespace {

constexpr std::array float_types{DType::float32, DType::float64, DType::float16, DType::bfloat16};

/// Worked out before the ranks are forked, so that each need not do it again.
struct Case {
  Case(DType type, Op given, std::size_t count, int world, Values values, std::uint64_t seed,
       Order order = Order::ring)
      : op(given),
        name(std::string(to_string(op)) + " of " + std::to_string(count) + ' ' +
             std::string(to_string(type)) + ", seed " + std::to_string(seed)),
        inputs(random_inputs(type, count, world, values, seed)),
        rounded_once(order == Order::ring ? reduce_in_ring_order(inputs, op, Rounding::once)
                                          : reduce_pairwise(inputs, op)),
        rounded_each_hop(size_of(type) == 2 ? reduce_in_ring_order(inputs, op, Rounding::each_hop)
                                            : rounded_once) {}

  [[nodiscard]] const Array& expected(const Options& options) const {
    const bool once =
        options.order == Order::pairwise || options.algorithm == Algorithm::direct ||
        (options.algorithm == Algorithm::automatic && options.mode == Mode::concurrent);
    return once ? rounded_once : rounded_each_hop;
  }

  Op op;
  std::string name;
  std::vector<Array> inputs;
  Array rounded_once;
  Array rounded_each_hop;
};

Values values_for(Algorithm algorithm) {
  const bool own_order = algorithm == Algorithm::halving_doubling || algorithm == Algorithm::tree;
  return own_order ? Values::exact : Values::any;
}

/// The calls that take no `Array` run for one type.
void reduce_floats(Comm& comm, Probe& probe, const Case& given, const Array& expected) {
  const std::span<const float> in = given.inputs[rank_of(comm)].values<float>();
  const std::vector<float> sums = copy_of(expected.values<float>());
  std::vector<float> out(in.size());
  comm.all_reduce_into(in, out, given.op).get();
  probe.equal(out, sums);

  const int root = static_cast<int>(in.size() % world_of(comm));
  probe.equal(comm.reduce(copy_of(in), root, given.op).get(),
              comm.rank() == root ? sums : std::vector<float>());

  out = copy_of(in);
  const std::size_t cut = out.size() / 3;
  const std::array pieces{std::span(out).first(cut), std::span<float>(),
                          std::span(out).subspan(cut)};
  comm.all_reduce_many_into(pieces, given.op).get();
  probe.equal(out, sums);
}

void check_cases(int world, const Options& options, const std::vector<Case>& cases) {
  check(world, options, [&](Comm& comm, Probe& probe) {
    for (const Case& given : cases) {
      probe.context(given.name);
      const Array& expected = given.expected(options);
      auto whole = comm.all_reduce(given.inputs[rank_of(comm)], given.op);
      auto chunk = comm.reduce_scatter(given.inputs[rank_of(comm)], given.op);
      probe.equal(whole.get(), expected);
      probe.equal(chunk.get(), chunk_of(expected, comm.rank(), world));
      if (expected.dtype() == DType::float32) reduce_floats(comm, probe, given, expected);
    }
  });
}

/// For each count, a float32 sum and a random type and op.
void check_random_cases(int world, const Options& options, const std::vector<std::size_t>& counts) {
  std::seed_seq seed{world, static_cast<int>(options.algorithm), static_cast<int>(options.mode)};
  std::mt19937 random(seed);
  const Values values = options.order == Order::ring ? values_for(options.algorithm) : Values::any;
  const std::vector<DType> types = all_types();
  std::vector<Case> cases;
  for (const std::size_t count : counts) {
    const DType type = types[random() % types.size()];
    const std::vector<Op> ops = ops_for(type);
    const Op op = ops[random() % ops.size()];
    cases.emplace_back(type, op, count, world, values, random(), options.order);
    cases.emplace_back(DType::float32, Op::sum, count, world, values, random(), options.order);
  }
  check_cases(world, options, cases);
}

TEST_CASE("every type and op matches a serial reduction in ring order") {
  for (const Algorithm algorithm : all_algorithms) {
    std::vector<Case> cases;
    for (const DType type : all_types()) {
      for (const Op op : ops_for(type)) {
        cases.emplace_back(type, op, 601, 3, values_for(algorithm), cases.size());
      }
    }
    check_cases(3, {.algorithm = algorithm}, cases);
  }
}

TEST_CASE("random reductions match for every world and mode and algorithm") {
  for (int world = 1; world <= 5; ++world) {
    for (const Mode mode : {Mode::concurrent, Mode::even_odd, Mode::send_first}) {
      std::vector<std::size_t> counts{0, 1, static_cast<std::size_t>(world - 1), 37, 131};
      if (mode != Mode::send_first) counts.push_back(20'011);
      for (const Algorithm algorithm : all_algorithms) {
        check_random_cases(world, {.mode = mode, .algorithm = algorithm}, counts);
      }
    }
  }
}

TEST_CASE("pairwise order matches its definition in every world, mode and algorithm that has it") {
  for (const int world : {1, 2, 3, 4, 6, 7}) {
    for (const Algorithm algorithm :
         {Algorithm::automatic, Algorithm::direct, Algorithm::halving_doubling}) {
      check_random_cases(world, {.algorithm = algorithm, .order = Order::pairwise},
                         {0, 2, 131, 40'001});
    }
  }
  check_random_cases(5, {.mode = Mode::even_odd, .order = Order::pairwise}, {131, 20'011});
  check_random_cases(4, {.algorithm = Algorithm::halving_doubling, .order = Order::pairwise},
                     {300'007});
  for (const int world : {9, 18}) {
    std::vector<Case> cases;
    for (const DType type : {DType::float32, DType::bfloat16}) {
      for (const std::size_t count : {5U, 1'001U, 30'001U}) {
        cases.emplace_back(type, Op::mean, count, world, Values::any, count, Order::pairwise);
      }
    }
    check_cases(world, {.order = Order::pairwise}, cases);
  }
}

TEST_CASE("a function is applied in pairwise order too") {
  const Case given(DType::float32, Op::sum, 3'001, 11, Values::any, 1, Order::pairwise);
  check(11, {.order = Order::pairwise}, [&](Comm& comm, Probe& probe) {
    const std::vector own = copy_of(given.inputs[rank_of(comm)].values<float>());
    probe.equal(comm.all_reduce(own, std::plus()).get(),
                copy_of(given.rounded_once.values<float>()));
  });
}

TEST_CASE("an algorithm that cannot keep pairwise order is refused at the start") {
  for (const Algorithm algorithm : {Algorithm::ring, Algorithm::tree}) {
    const auto start = [&] {
      spawn(2, [](Comm&) {}, {.algorithm = algorithm, .order = Order::pairwise});
    };
    CHECK_THROWS_AS(start(), UsageError);
    CHECK_THROWS_WITH(start(), contains("cannot keep the order pairwise"));
  }
}

TEST_CASE("a function on 16-bit floats is called at every size") {
  check(9, [](Comm& comm, Probe& probe) {
    const auto larger = [](float16 a, float16 b) { return a.bits > b.bits ? a : b; };
    for (const std::size_t count : {1UL, 20'000UL, 600'000UL}) {
      const std::vector x(count, float16(static_cast<float>(comm.rank() + 1)));
      probe.equal(comm.all_reduce(x, larger).get(), std::vector(count, float16(9.0F)));
    }
  });
}

TEST_CASE("cutting chunks into slices does not change the bits") {
  constexpr std::size_t per_chunk = 135'000;  // Over 512 KiB of float32.
  for (const Algorithm algorithm : all_algorithms) {
    check_random_cases(3, {.algorithm = algorithm}, {(3 * per_chunk) + 1});
  }
  check_random_cases(2, {}, {(2 * per_chunk) + 1});
  check_random_cases(4, {.algorithm = Algorithm::halving_doubling}, {(4 * per_chunk) + 3});
}

TEST_CASE("reductions match in worlds that choose other planners") {
  for (const int world : {9, 17}) {
    const auto fewer_than_ranks = static_cast<std::size_t>(world - 1);
    check_random_cases(world, {}, {0, fewer_than_ranks, 301, 40'001});
    check_random_cases(world, {.algorithm = Algorithm::halving_doubling}, {1, 5'003});
    check_cases(world, {}, {Case(DType::bfloat16, Op::mean, 30'001, world, Values::any, 1)});
  }
}

/// Long enough for a vector body and a tail in every chunk.
constexpr std::size_t body_and_tail = 3 * 67;

Array filled(DType type, float value) {
  return floats_as(type, std::vector<float>(body_and_tail, value));
}

bool all_nan(const Array& array) {
  const auto is_nan = [](auto value) { return std::isnan(static_cast<float>(value)); };
  switch (array.dtype()) {
    case DType::float32: return std::ranges::all_of(array.values<float>(), is_nan);
    case DType::float64: return std::ranges::all_of(array.values<double>(), is_nan);
    case DType::float16: return std::ranges::all_of(array.values<float16>(), is_nan);
    default: return std::ranges::all_of(array.values<bfloat16>(), is_nan);
  }
}

void find_extremes(Comm& comm, Probe& probe, DType type, int odd_rank) {
  const auto reduce = [&](Op op, float odd, float others) {
    return comm.all_reduce(filled(type, comm.rank() == odd_rank ? odd : others), op).get();
  };
  for (const Op op : {Op::min, Op::max}) {
    const Array extreme = reduce(op, std::nanf(""), static_cast<float>(comm.rank() + 1));
    probe.holds(all_nan(extreme));
    probe.same_on_all_ranks(show(extreme));
  }
  probe.equal(reduce(Op::min, -0.0F, 0.0F), filled(type, -0.0F));
  probe.equal(reduce(Op::max, 0.0F, -0.0F), filled(type, 0.0F));
}

TEST_CASE("min and max keep a NaN from any rank and order -0 below +0") {
  for (const Algorithm algorithm : all_algorithms) {
    check(3, {.algorithm = algorithm}, [](Comm& comm, Probe& probe) {
      for (const DType type : float_types) {
        probe.context(std::string(to_string(type)));
        for (int odd_rank = 0; odd_rank != 3; ++odd_rank)
          find_extremes(comm, probe, type, odd_rank);
      }
    });
  }
}

TEST_CASE("all ranks hold the same bits when they hold different NaNs or sum in another order") {
  for (const int world : {2, 4, 5}) {
    for (const Algorithm algorithm : all_algorithms) {
      check(world, {.algorithm = algorithm}, [](Comm& comm, Probe& probe) {
        for (const DType type : float_types) {
          Array any_bits = Array::zeros(type, {body_and_tail});
          std::ranges::fill(any_bits.bytes(), std::byte{0xff});
          for (std::size_t at = 0; at != any_bits.bytes().size(); at += size_of(type)) {
            any_bits.bytes()[at] = static_cast<std::byte>(0xfe - comm.rank());
          }
          for (const Op op : {Op::sum, Op::prod, Op::max}) {
            probe.same_on_all_ranks(show(comm.all_reduce(any_bits, op).get()));
          }
          const auto inputs = random_inputs(type, 301, comm.world(), Values::any, 5);
          probe.same_on_all_ranks(show(comm.all_reduce(inputs[rank_of(comm)]).get()));
        }
      });
    }
  }
}

TEST_CASE("a thread's rounding and flush-to-zero modes neither matter nor change") {
  std::vector<Case> cases;
  cases.reserve(float_types.size());
  for (const DType type : float_types) cases.emplace_back(type, Op::mean, 301, 3, Values::any, 7);
  const float tiny = std::numeric_limits<float>::denorm_min();
  const Array subnormal = filled(DType::float32, tiny);
  const Array thrice = filled(DType::float32, 3 * tiny);
  check_with_and_without_thread(3, [&](Comm& comm, Probe& probe) {
    const int mode = std::array{FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[rank_of(comm)];
    std::fesetround(mode);
    flush_denormals_to_zero();
    for (const Case& given : cases) {
      probe.equal(comm.all_reduce(given.inputs[rank_of(comm)], given.op).get(), given.rounded_once);
    }
    probe.equal(comm.all_reduce(subnormal).get(), thrice);
    probe.equal(std::fegetround(), mode);
  });
}

TEST_CASE("16-bit floats are summed and divided in float and rounded once") {
  for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::direct}) {
    check(3, {.algorithm = algorithm}, [](Comm& comm, Probe& probe) {
      for (int large = 0; large != 3; ++large) {
        const bfloat16 term(comm.rank() == large ? 256.0F : 1.0F);
        probe.holds(static_cast<float>(comm.all_reduce(term).get()) == 258.0F);
        const std::size_t count = 100'003;
        probe.equal(comm.all_reduce(std::vector(count, term)).get(),
                    std::vector(count, bfloat16(258.0F)));
      }
      const Array nearly_largest = filled(DType::float16, 60'000.0F);
      probe.equal(comm.all_reduce(nearly_largest, Op::mean).get(), nearly_largest);
    });
  }
}

TEST_CASE("integers wrap and single numbers reduce") {
  check(2, [](Comm& comm, Probe& probe) {
    probe.equal(comm.all_reduce(std::int8_t{100}).get(), -56);
    probe.equal(comm.all_reduce(INT64_MAX).get(), -2);
    probe.equal(comm.all_reduce(65'536, Op::prod).get(), 0);
    probe.equal(comm.all_reduce(rank_of(comm) + 5, Op::max).get(), 6);
    probe.holds(comm.all_reduce(comm.rank() + 1.0, Op::mean).get() == 1.5);
  });
}

TEST_CASE("an exclusive scan gives rank 0 the identity of its op") {
  check(3, [](Comm& comm, Probe& probe) {
    const std::vector<int> x{std::array{12, 10, 7}[rank_of(comm)]};
    for (const auto& [op, identity, of_both] :
         {std::tuple(Op::sum, 0, 22), std::tuple(Op::prod, 1, 120),
          std::tuple(Op::min, INT32_MAX, 10), std::tuple(Op::max, INT32_MIN, 12),
          std::tuple(Op::bit_and, -1, 8), std::tuple(Op::bit_or, 0, 14),
          std::tuple(Op::bit_xor, 0, 6)}) {
      probe.equal(comm.exclusive_scan(x, op).get(),
                  {std::array{identity, 12, of_both}[rank_of(comm)]});
    }
    const float infinity = std::numeric_limits<float>::infinity();
    probe.equal(comm.exclusive_scan(std::vector{2.0F}, Op::min).get(),
                {comm.rank() == 0 ? infinity : 2.0F});
  });
}

/// A prime period, so that an offset that wraps at 2^32 shows.
template <class T>
void fill_with_pattern(std::vector<T>& values, unsigned factor) {
  constexpr unsigned period = 251;
  for (unsigned i = 0; i != period; ++i) values[i] = static_cast<T>(i * factor);
  for (std::size_t done = period; done < values.size(); done *= 2) {
    std::copy_n(values.data(), std::min(done, values.size() - done), values.data() + done);
  }
}

template <class T>
bool has_pattern(const std::vector<T>& values, unsigned factor) {
  std::vector<T> block(251 * KiB);
  fill_with_pattern(block, factor);
  for (std::size_t at = 0; at < values.size(); at += block.size()) {
    const T* begin = values.data() + at;
    if (!std::equal(begin, begin + std::min(block.size(), values.size() - at), block.data())) {
      return false;
    }
  }
  return true;
}

template <class T>
void move_over_four_gibibytes(Comm& comm, Probe& probe) {
  std::vector<T> x(((std::size_t{1} << 32U) / sizeof(T)) + 1001);
  const std::size_t bytes = x.size() * sizeof(T);
  fill_with_pattern(x, comm.rank() == 0 ? 1 : 2);
  const std::uint64_t before = comm.bytes_sent();
  comm.all_reduce_into(x, x).get();
  probe.holds(has_pattern(x, 3));
  probe.equal(comm.bytes_sent() - before, bytes);

  if (comm.rank() == 1) fill_with_pattern(x, 5);
  comm.broadcast_into(x, 1).get();
  probe.holds(has_pattern(x, 5));

  if (comm.rank() == 0) {
    fill_with_pattern(x, 7);
    comm.send_from(x, 1).get();
  } else {
    probe.equal(comm.recv_into(x, 0).get(), x.size());
    probe.holds(has_pattern(x, 7));
  }
}

TEST_CASE("counts and sizes beyond 32 bits work", "[.slow]") {
  check(2, [](Comm& comm, Probe& probe) {
    move_over_four_gibibytes<std::uint8_t>(comm, probe);
    move_over_four_gibibytes<std::uint32_t>(comm, probe);
  });
}

}  // namespace
}  // namespace contract
