// The ten basic checks, and what `spawn` brings back.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "contract/harness.hpp"
#include "contract/reference.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;

constexpr Options ring_over_pipes{.algorithm = Algorithm::ring, .transport = Transport::pipe};

TEST_CASE("basic 1: the worked example gives its results for 16 and 32 bytes") {
  check_once(3, ring_over_pipes, [](Comm& comm, Probe& probe) {
    const double unit = std::pow(10.0, comm.rank());
    const std::vector<double> x{unit, 2 * unit, 3 * unit};
    probe.equal(comm.reduce_scatter(x).get(), {111.0 * (comm.rank() + 1)});
    probe.equal(comm.bytes_sent(), 16);
    probe.equal(comm.all_reduce(x).get(), {111, 222, 333});
    probe.equal(comm.bytes_sent(), 16 + 32);
  });
}

TEST_CASE("basic 2: chunk_bounds cuts contiguous chunks with the longer ones first") {
  for (std::size_t n = 0; n != 23; ++n) {
    for (std::size_t p = 1; p <= 5; ++p) {
      CAPTURE(n, p);
      std::vector<std::size_t> dealt(p);
      for (std::size_t i = 0; i != n; ++i) ++dealt[i % p];
      std::vector<Bounds> expected;
      std::size_t end = 0;
      for (const std::size_t size : dealt) {
        expected.push_back({end, end + size});
        end += size;
      }
      CHECK((chunk_bounds(n, static_cast<int>(p)) == expected));
    }
  }
  CHECK_THROWS_AS(chunk_bounds(4, 0), UsageError);
}

void sum_and_average(Comm& comm, Probe& probe) {
  const auto inputs = random_inputs(DType::float64, 35, comm.world(), Values::any, 3);
  std::vector<double> x = copy_of(inputs[rank_of(comm)].values<double>());
  for (const Op op : {Op::sum, Op::mean}) {
    std::vector<double> result(x.size());
    comm.all_reduce_into(x, result, op).get();
    probe.equal(x, copy_of(inputs[rank_of(comm)].values<double>()));
    probe.equal(comm.all_reduce(x, op).get(), result);
    probe.same_on_all_ranks(show(result));
    for (std::size_t i = 0; i != x.size(); ++i) {
      double serial = 0;
      for (const Array& input : inputs) serial += input.values<double>()[i];
      if (op == Op::mean) serial /= comm.world();
      probe.holds(std::abs(result[i] - serial) < 1e-14);
    }
  }
}

TEST_CASE("basic 3: sum and mean match a serial sum and leave the input alone") {
  for (const int world : {2, 3, 4}) {
    check(world, sum_and_average);
    check(world, {.algorithm = Algorithm::ring}, sum_and_average);
  }
}

TEST_CASE("basic 4: a ring all-reduce sends exactly 2(p-1)/p of the array") {
  for (const int world : {2, 4, 5}) {
    check_once(world, ring_over_pipes, [](Comm& comm, Probe& probe) {
      const std::size_t p = world_of(comm);
      for (const std::size_t n : {20UL, 500'000UL}) {
        const std::uint64_t before = comm.bytes_sent();
        comm.all_reduce(std::vector<float>(n)).get();
        probe.equal(comm.bytes_sent() - before, 2 * (p - 1) * n / p * sizeof(float));
      }
    });
  }
}

TEST_CASE("basic 5: reduce-scatter and all-gather work alone with unequal chunks") {
  for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::ring}) {
    check(3, {.algorithm = algorithm}, [](Comm& comm, Probe& probe) {
      std::vector<int> x(7);
      std::iota(x.begin(), x.end(), 10 * comm.rank());
      const std::vector<std::vector<int>> chunks{{30, 33, 36}, {39, 42}, {45, 48}};
      probe.equal(comm.reduce_scatter(x).get(), chunks[rank_of(comm)]);
      probe.equal(comm.all_gather(chunks[rank_of(comm)]).get(), {30, 33, 36, 39, 42, 45, 48});
    });
  }
}

TEST_CASE("basic 6: a ring broadcast stops just left of its root") {
  check_once(4, ring_over_pipes, [](Comm& comm, Probe& probe) {
    for (int root = 0; root != comm.world(); ++root) {
      const std::vector<int> message(11, root + 1);
      const bool is_last = (comm.rank() + 1) % comm.world() == root;
      const std::uint64_t before = comm.bytes_sent();
      probe.equal(comm.broadcast(comm.rank() == root ? message : std::vector<int>(), root).get(),
                  message);
      probe.equal(comm.bytes_sent() - before, is_last ? 0 : 11 * sizeof(int));
      probe.equal(comm.all_reduce(comm.rank()).get(), 6);
    }
  });
}

TEST_CASE("basic 7: chunks far larger than the pipes finish in concurrent and even_odd") {
  for (const Mode mode : {Mode::concurrent, Mode::even_odd}) {
    Options options = ring_over_pipes;
    options.mode = mode;
    options.pipe_bytes = 64 * KiB;
    options.zero_copy = false;
    check_once(3, options, [](Comm& comm, Probe& probe) {
      const std::size_t n = 3 * MiB / sizeof(int);
      probe.equal(comm.all_reduce(std::vector<int>(n, comm.rank() + 1)).get(),
                  std::vector<int>(n, 6));
    });
  }
}

TEST_CASE("basic 8: messages keep their order and type and shape and are the receiver's own") {
  check(2, [](Comm& comm, Probe& probe) {
    const std::vector<Array> sent{Array(std::vector<float>{1, 2, 3, 4, 5, 6}, {2, 3}),
                                  Array(std::vector<float>{6, 5, 4, 3, 2, 1}, {3, 2}),
                                  Array(std::vector<std::int8_t>{-7}, {}),
                                  Array(std::vector<double>(), {4, 0})};
    const int peer = 1 - comm.rank();
    std::vector<Future<Array>> receives;
    for (const Array& array : sent) {
      receives.push_back(comm.recv(peer));
      comm.send(array, peer).get();
    }
    std::vector<Array> received = when_all(std::move(receives)).get();
    for (std::size_t i = 0; i != sent.size(); ++i) probe.equal(received[i], sent[i]);

    std::ranges::fill(received[0].values<float>(), 9.0F);
    comm.send(sent[0], peer).get();
    probe.equal(comm.recv(peer).get(), sent[0]);
    probe.equal(received[0], Array(std::vector<float>(6, 9), {2, 3}));
    probe.equal(received[1], sent[1]);

    for (const int bad : {-1, 2}) {
      probe.refuses([&] { return comm.send(sent[0], bad); }, "ranks 0 to 1");
      probe.refuses([&] { return comm.recv(bad); }, "ranks 0 to 1");
    }
  });
}

[[gnu::noinline]] void load_a_bad_batch(int rank) {
  if (rank == 1) throw std::out_of_range("batch 7 is corrupt");
}

TEST_CASE("basic 9: an exception on one rank ends the run and reaches the caller") {
  const auto body = [](Comm& comm, Probe&) {
    load_a_bad_batch(comm.rank());
    if (comm.rank() == 0) comm.barrier().get();
    std::this_thread::sleep_for(1h);
  };
  for (const JobFailure& failure : failures_of(3, {}, body)) {
    CHECK(failure.rank == 1);
    CHECK_THAT(failure.what, contains("rank 1") && contains("std::out_of_range") &&
                                 contains("batch 7 is corrupt"));
#ifdef UVCOLL_STACK_TRACES
    CHECK_THAT(failure.what, contains("load_a_bad_batch") && contains("basics.cpp:"));
#endif
  }
}

TEST_CASE("basic 10: a late rank holds everyone at the barrier") {
  for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::ring}) {
    check(5, {.algorithm = algorithm}, [](Comm& comm, Probe& probe) {
      comm.barrier().get();  // Makes the links, so that a broken barrier would be quick.
      for (std::size_t late = 0; late != world_of(comm); ++late) {
        if (late == rank_of(comm)) probe.await(late, comm.world() - 1);
        auto barrier = comm.barrier();
        if (late != rank_of(comm)) {
          probe.holds(!barrier.wait_for(10ms));
          probe.signal(late);
        }
        barrier.get();
      }
    });
  }
}

struct Verdict {
  explicit Verdict(int given) : rank(given) {}
  int rank;
};

TEST_CASE("spawn returns nested results of any size by rank") {
  const auto length = [](std::size_t rank) { return rank * ((5 * MiB) + 1); };
  const auto results = spawn(3, [&](Comm& comm) {
    const int rank = comm.rank();
    return std::tuple(Verdict(rank), std::string(length(rank_of(comm)), 'x') + '\0',
                      Array(std::vector<int>(6, rank), {3, 1, 2}),
                      std::vector<std::pair<std::string, std::vector<bool>>>{
                          {"", {}}, {"flags", {rank == 1, true}}});
  });
  REQUIRE(results.size() == 3);
  for (std::size_t r = 0; r != results.size(); ++r) {
    const auto& [verdict, text, array, pairs] = results[r];
    CHECK(verdict.rank == static_cast<int>(r));
    CHECK((text == std::string(length(r), 'x') + '\0'));
    CHECK(show(array) == show(Array(std::vector<int>(6, static_cast<int>(r)), {3, 1, 2})));
    CHECK((pairs == std::remove_cvref_t<decltype(pairs)>{{"", {}}, {"flags", {r == 1, true}}}));
  }
}

TEST_CASE("spawn waits for a rank that returns a future or is a coroutine") {
  const std::vector<int> sums{3, 3, 3};
  CHECK(spawn(3, [](Comm& comm) { return comm.all_reduce(comm.rank()); }) == sums);
  CHECK(spawn(3, [](Comm& comm) -> Task<int> { co_return co_await comm.all_reduce(1); }) == sums);
}

TEST_CASE("spawn refuses a bad world or bad options") {
  const auto idle = [](Comm&) {};
  static_assert(std::is_void_v<decltype(spawn(1, idle))>);
  CHECK_THROWS_AS(spawn(0, idle), UsageError);
  CHECK_THROWS_AS(spawn(-1, idle), UsageError);
  CHECK_THROWS_AS(spawn(1, idle, {.mode = Mode{7}}), UsageError);
  CHECK_THROWS_AS(spawn(1, idle, {.op_timeout = -1ms}), UsageError);
}

}  // namespace
}  // namespace contract
