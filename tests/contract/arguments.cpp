// Values, arrays, complex numbers, strings and functions, in the calls that take them.

#include <complex>
#include <list>
#include <memory>

#include "contract/harness.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using Triple = std::array<int, 3>;
using Z = std::complex<double>;

/// Joining these does not commute, so it shows the order of a scan.
struct Digits {
  friend bool operator==(const Digits&, const Digits&) = default;

  int value = 0;
  int scale = 1;
};

Digits join_digits(Digits a, Digits b) {
  return {(a.value * b.scale) + b.value, a.scale * b.scale};
}

template <class T, class Expression>
constexpr bool yields = std::same_as<Expression, Future<T>>;

template <class X>
concept CanAllReduce = requires(Comm comm, X x) { comm.all_reduce(x); };
template <class X>
concept CanSend = requires(Comm comm, X x) { comm.send(x, 0); };
template <class X>
concept CanGather = requires(Comm comm, X x) { comm.gather(x, 0); };
template <class X>
concept CanReceiveInto = requires(Comm comm) { comm.recv_into(std::declval<X>(), 0); };

static_assert(CanAllReduce<std::array<std::array<Z, 2>, 2>> && CanAllReduce<std::pmr::vector<int>>);
static_assert(!CanAllReduce<std::string> && !CanAllReduce<Digits> &&
              !CanAllReduce<std::array<bool, 2>> && !CanAllReduce<std::complex<long double>>);
// A view would look as if the call worked in place.
static_assert(!CanAllReduce<std::span<int>> && !CanSend<Strided<int>> && !CanSend<const char*> &&
              !CanSend<std::list<int>>);
static_assert(!CanGather<bool> && !CanGather<std::string>);
static_assert(CanReceiveInto<Digits&> && CanReceiveInto<Strided<int>> && !CanReceiveInto<Digits> &&
              !CanReceiveInto<Strided<const int>> && !CanReceiveInto<int*&> &&
              !CanReceiveInto<std::vector<int>::iterator&>);

TEST_CASE("braced lists and named types mean what they did in the first release") {
  check_once(1, {}, [](Comm& comm, Probe& probe) {
    static_assert(yields<std::vector<int>, decltype(comm.reduce<int>({5}, 0))>);
    static_assert(yields<std::vector<int>, decltype(comm.exclusive_scan<int>({}))>);
    static_assert(yields<std::vector<int>, decltype(comm.all_reduce<int>({1, 2}))>);
    static_assert(yields<int, decltype(comm.all_reduce<int>({1}))>);
    static_assert(yields<int, decltype(comm.broadcast<int>({}, 0))>);
    static_assert(yields<double, decltype(comm.all_reduce<double>(1))>);
    static_assert(yields<Digits, decltype(comm.broadcast<Digits>({1, 2}, 0))>);
    static_assert(yields<std::vector<Digits>, decltype(comm.broadcast<Digits>({}, 0))>);
    static_assert(yields<Array, decltype(comm.broadcast({}, 0))>);
    static_assert(yields<Array, decltype(comm.recv(0))>);
    const std::atomic<long> counter = 3;
    probe.equal(comm.all_reduce<long>(counter).get(), 3);
    probe.holds(comm.broadcast<bool>(true, 0).get());
    comm.send<int>({}, 0).get();
    probe.equal(comm.recv<int>(0).get(), {});
    probe.equal(comm.gather<int>({}, 0).get(), {});
    probe.equal(comm.all_gather<int>({}).get(), {0});
    probe.equal(comm.all_reduce(std::initializer_list<int>{1, 2}).get(), {1, 2});
  });
}

TEST_CASE("a single value or a string goes where a vector does") {
  check(3, [](Comm& comm, Probe& probe) {
    const int rank = comm.rank();
    const int right = (rank + 1) % 3;
    const int left = (rank + 2) % 3;
    (void)comm.send(rank, right);
    (void)comm.send(Triple{rank, 1, 2}, right);
    (void)comm.send(std::string(rank_of(comm), 'x'), right);
    probe.equal(comm.recv_value<int>(left).get(), left);
    probe.holds(comm.recv_value<Triple>(left).get() == Triple{left, 1, 2});
    probe.equal(comm.recv_value<std::string>(left).get(),
                std::string(static_cast<std::size_t>(left), 'x'));

    probe.equal(comm.reduce(rank + 1, 2).get(), rank == 2 ? 6 : 0);
    probe.equal(comm.gather(rank, 1).get(), rank == 1 ? std::vector{0, 1, 2} : std::vector<int>());
    probe.equal(comm.inclusive_scan(rank + 1).get(), (rank + 1) * (rank + 2) / 2);
    probe.equal(comm.exclusive_scan(rank + 2, Op::prod).get(), std::array{1, 2, 6}[rank_of(comm)]);
    probe.holds(comm.inclusive_scan(2.0 * rank, Op::mean).get() == rank);
    const std::string text("a\0b", 3);
    probe.equal(comm.broadcast(rank == 1 ? text : "ignored", 1).get(), text);
    int total = rank;
    comm.all_reduce_into(total, total).get();
    probe.equal(total, 3);
  });
}

TEST_CASE("an Op works on each number of a std::array and a function on whole values") {
  check(3, [](Comm& comm, Probe& probe) {
    const Triple own{comm.rank(), -comm.rank(), 1};
    probe.holds(comm.all_reduce(own, Op::max).get() == Triple{2, 0, 1});
    probe.holds(comm.all_reduce(own, [](Triple a, Triple b) { return std::max(a, b); }).get() ==
                Triple{2, -2, 1});
    probe.holds(comm.reduce(own, 0).get() == (comm.rank() == 0 ? Triple{3, -3, 3} : Triple{}));
    probe.equal(comm.reduce_scatter(own).get(), {Triple{3, -3, 3}[rank_of(comm)]});
    probe.equal(comm.all_gather(own).get().size(), 3U);

    std::vector triples(4, own);
    const std::vector chunk(comm.chunk(4).size(), Triple{3, -3, 3});
    probe.equal(comm.reduce_scatter(triples).get(), chunk);
    std::vector<Triple> out(chunk.size());
    comm.reduce_scatter_into(triples, out).get();
    probe.equal(out, chunk);
    comm.all_reduce_into(strided(triples, 2), strided(triples, 2)).get();
    probe.equal(triples, {{3, -3, 3}, own, {3, -3, 3}, own});
  });
}

TEST_CASE("complex numbers take sum, mean and prod") {
  for (const Order order : {Order::ring, Order::pairwise}) {
    check(5, {.order = order}, [](Comm& comm, Probe& probe) {
      const Z own(comm.rank(), 1);
      probe.holds(comm.all_reduce(own).get() == Z(10, 5));
      probe.holds(comm.exclusive_scan(Z(0, 1), Op::prod).get() ==
                  std::array<Z, 5>{1, {0, 1}, -1, {0, -1}, 1}[rank_of(comm)]);
      probe.holds(comm.all_reduce(std::vector(9000, own), Op::prod).get() ==
                  std::vector(9000, Z(-40, -10)));
      const std::vector narrow(9000, std::complex<float>(own));
      probe.holds(comm.all_reduce(narrow, Op::mean).get() ==
                  std::vector(9000, std::complex(2.0F, 1.0F)));
      probe.refuses([&] { return comm.all_reduce(own, Op::min); },
                    "complex numbers take sum, mean and prod, not min");
    });
  }
  CHECK_THROWS_WITH(spawn(2,
                          [](Comm& comm) {
                            comm.rank() == 0 ? comm.all_reduce(Z()).wait()
                                             : comm.all_reduce(std::array{0.0, 0.0}).wait();
                          }),
                    contains("all_reduce(1 complex<double>, sum)"));
}

TEST_CASE("a function works in every reduction, owning and borrowing") {
  for (const Algorithm algorithm : {Algorithm::automatic, Algorithm::ring}) {
    check(3, {.algorithm = algorithm}, [](Comm& comm, Probe& probe) {
      const std::array prefixes{Digits{}, Digits{1, 10}, Digits{12, 100}, Digits{123, 1000}};
      const Digits digit{comm.rank() + 1, 10};
      probe.holds(comm.inclusive_scan(digit, join_digits).get() == prefixes[rank_of(comm) + 1]);
      std::vector digits(30'000, digit);
      comm.exclusive_scan_into(digits, digits, join_digits).get();
      probe.equal(digits, std::vector(digits.size(), prefixes[rank_of(comm)]));

      // It is a temporary that cannot be copied, and must outlive the posting.
      const auto add = [] {
        return [one = std::make_unique<int>(1)](int a, int b) { return a + b + *one; };
      };
      const std::vector in(3, comm.rank());
      std::vector<int> out(3);
      auto pending = comm.all_reduce_into(in, out, add());
      pending.get();
      probe.equal(out, {5, 5, 5});
      probe.equal(comm.reduce(in, 1, add()).get(), comm.rank() == 1 ? out : std::vector<int>());
      probe.equal(comm.reduce_scatter(in, add()).get(), {5});
      comm.reduce_scatter_into(in, {1, 1, 1}, out[0], add()).get();
      std::array pieces{std::span(out).first(1), std::span(out).last(1)};
      comm.all_reduce_many_into(pieces, add()).get();
      probe.equal(out, {17, 5, 17});
      comm.reduce_into(in, out, 0, add()).get();
      probe.equal(out[0], comm.rank() == 0 ? 5 : 17);
    });
  }
}

}  // namespace
}  // namespace contract
