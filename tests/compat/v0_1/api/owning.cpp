// The calls that take a vector or a value, and the group itself.

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "check.hpp"

// A list of one may stand for a single value, which is part of what `braced_lists` checks.
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wbraced-scalar-init"
#endif

namespace compat {

CASE(owning_reductions) {
  spawn(3, [](Comm& comm) {
    const int r = comm.rank();
    const auto mine = [r](const std::vector<Ints>& all) { return all[static_cast<unsigned>(r)]; };
    const Ints x{r, 1, 2 * r, 5};
    CHECK(yields<Ints>(comm.all_reduce(x)) == Ints{3, 3, 6, 15});
    CHECK(yields<Ints>(comm.all_reduce(x, Op::max)) == Ints{2, 1, 4, 5});
    CHECK(yields<Ints>(comm.reduce_scatter(x)) == mine({{3, 3}, {6}, {15}}));
    CHECK(yields<Ints>(comm.reduce_scatter(x, Op::max)) == mine({{2, 1}, {4}, {5}}));
    CHECK(yields<Ints>(comm.reduce(x, 1)) == mine({{}, {3, 3, 6, 15}, {}}));
    CHECK(yields<Ints>(comm.reduce(x, 2, Op::max)) == mine({{}, {}, {2, 1, 4, 5}}));
    CHECK(yields<Ints>(comm.exclusive_scan(Ints{r + 2})) == mine({{0}, {2}, {5}}));
    CHECK(yields<Ints>(comm.exclusive_scan(Ints{r + 2}, Op::prod)) == mine({{1}, {2}, {6}}));
    CHECK(comm.exclusive_scan(Ints{r}, Op::min).get() == mine({{INT_MAX}, {0}, {0}}));
    CHECK(comm.exclusive_scan(Ints{r}, Op::max).get() == mine({{INT_MIN}, {0}, {1}}));
    CHECK(comm.exclusive_scan(Ints{r + 2}, Op::bit_and).get() == mine({{-1}, {2}, {2}}));
    CHECK(comm.all_reduce(Ints()).get().empty());
    CHECK(comm.reduce_scatter(Ints{1}).get() == mine({{3}, {}, {}}));
  });
}

CASE(single_values_and_ops) {
  spawn(3, [](Comm& comm) {
    const int r = comm.rank();
    const int x = Ints{7, 13, 21}[static_cast<unsigned>(r)];
    CHECK(yields<int>(comm.all_reduce(x)) == 41);
    CHECK(yields<int>(comm.all_reduce(x, Op::prod)) == 1911);
    CHECK(comm.all_reduce(x, Op::min).get() == 7);
    CHECK(comm.all_reduce(x, Op::max).get() == 21);
    CHECK(comm.all_reduce(x, Op::bit_and).get() == 5);
    CHECK(comm.all_reduce(x + 1, Op::bit_or).get() == 30);
    CHECK(comm.all_reduce(x + 1, Op::bit_xor).get() == 16);
    CHECK(yields<std::int8_t>(comm.all_reduce(std::int8_t{100})) == 44);
    CHECK(yields<std::size_t>(comm.all_reduce(SIZE_MAX)) == SIZE_MAX - 2);
    CHECK(yields<double>(comm.all_reduce(1.5 * r, Op::mean)) == 1.5);
    CHECK(std::signbit(comm.all_reduce(r == 1 ? -0.0 : 0.0, Op::min).get()));
    CHECK(!std::signbit(comm.all_reduce(r == 1 ? 0.0 : -0.0, Op::max).get()));
    const double nan = comm.all_reduce(r == 1 ? -std::nan("5") : 1.0, Op::min).get();
    CHECK(std::bit_cast<std::uint64_t>(nan) == 0x7ff8'0000'0000'0000);
    CHECK(yields<Ints>(comm.all_gather(x)) == Ints{7, 13, 21});
    CHECK(yields<int>(comm.broadcast(x, 2)) == 21);
    CHECK(yields<bool>(comm.broadcast(r == 1, 1)));
    CHECK(yields<Point>(comm.broadcast(Point{r, x}, 1)) == Point{1, 13});
  });
}

int larger(int a, int b) { return std::max(a, b); }

CASE(custom_functions) {
  spawn(3, [](Comm& comm) {
    const int r = comm.rank();
    const auto corner = [](const Point& a, const Point& b) {
      return Point{std::min(a.x, b.x), std::max(a.y, b.y)};
    };
    using Points = std::vector<Point>;
    CHECK(yields<Point>(comm.all_reduce(Point{r, r}, corner)) == Point{0, 2});
    CHECK(yields<Points>(comm.all_reduce(Points{{r, r}, {-r, 1}}, corner)) ==
          Points{{0, 2}, {-2, 1}});
    CHECK(yields<Ints>(comm.all_reduce(Ints{r, -r}, larger)) == Ints{2, 0});
    CHECK(yields<bool>(comm.all_reduce(r == 1, std::logical_or<>())));
    auto move_only = [prime = std::make_unique<int>(5)](int a, int b) mutable {
      return (a + b) % *prime;
    };
    CHECK(yields<int>(comm.all_reduce(r + 2, std::move(move_only))) == 4);
  });
}

CASE(owning_movements) {
  spawn(3, [](Comm& comm) {
    const int r = comm.rank();
    const auto mine = [r](const std::vector<Ints>& all) { return all[static_cast<unsigned>(r)]; };
    const Ints uneven = mine({{}, {1}, {2, 3, 4, 5}});
    CHECK(yields<Ints>(comm.all_gather(uneven)) == Ints{1, 2, 3, 4, 5});
    CHECK(yields<Ints>(comm.broadcast(uneven, 2)) == Ints{2, 3, 4, 5});
    CHECK(yields<Ints>(comm.gather(uneven, 1)) == mine({{}, {1, 2, 3, 4, 5}, {}}));
    CHECK(yields<Ints>(comm.scatter(uneven, 2)) == mine({{2, 3}, {4}, {5}}));

    using Parts = std::vector<Ints>;
    const Parts expected = r == 0 ? Parts(3) : r == 1 ? Parts{{0}, {1}, {2}} : Parts(3, {8, 9});
    CHECK(yields<Parts>(comm.all_to_all(Parts{{}, {r}, {8, 9}})) == expected);

    using Points = std::vector<Point>;
    CHECK(yields<Points>(comm.all_gather(Point{r, 1})) == Points{{0, 1}, {1, 1}, {2, 1}});
    CHECK(yields<Points>(comm.broadcast(Points{{r, 4}}, 1)) == Points{{1, 4}});
  });
}

// A new overload could make any of these ambiguous, or take it over.
CASE(braced_lists) {
  spawn(2, [](Comm& comm) {
    const int r = comm.rank();
    CHECK(yields<Ints>(comm.all_reduce<int>({r, 2})) == Ints{1, 4});
    CHECK(yields<Ints>(comm.all_reduce<int>({r, 2}, Op::max)) == Ints{1, 2});
    CHECK(yields<Ints>(comm.all_reduce<int>({r, 2}, larger)) == Ints{1, 2});
    CHECK(yields<int>(comm.all_reduce<int>({3})) == 6);
    CHECK(yields<double>(comm.all_reduce<double>(r)) == 1);
    CHECK(yields<Ints>(comm.reduce_scatter<int>({1, 2})) == Ints{2 + (2 * r)});
    CHECK(yields<Ints>(comm.all_gather<int>({r, 7})) == Ints{0, 7, 1, 7});
    CHECK(yields<Ints>(comm.all_gather<int>({r})) == Ints{0, 1});
    CHECK(yields<Ints>(comm.all_gather<int>({})) == Ints{0, 0});
    CHECK(yields<Ints>(comm.broadcast<int>({r, 7}, 1)) == Ints{1, 7});
    CHECK(yields<int>(comm.broadcast<int>({r}, 1)) == 1);
    CHECK(yields<Ints>(comm.reduce<int>({3}, 0)) == (r == 0 ? Ints{6} : Ints{}));
    CHECK(yields<Ints>(comm.reduce<int>({}, 0)).empty());
    CHECK(yields<Ints>(comm.gather<int>({r}, 0)) == (r == 0 ? Ints{0, 1} : Ints{}));
    CHECK(yields<Ints>(comm.gather<int>({}, 0)).empty());
    CHECK(yields<Ints>(r == 0 ? comm.scatter<int>({4, 5}, 0) : comm.scatter<int>({}, 0)) ==
          Ints{4 + r});
    CHECK(yields<Ints>(comm.exclusive_scan<int>({3})) == Ints{3 * r});
    CHECK(yields<Ints>(comm.exclusive_scan<int>({})).empty());
    CHECK(yields<Ints>(comm.reduce_scatter<int>({})).empty());
    CHECK(comm.all_to_all<int>({{r}, {r}}).get() == std::vector<Ints>{{0}, {1}});

    yields<void>(comm.send<int>({}, 1 - r));
    yields<void>(comm.send<int>({5}, 1 - r));
    yields<void>(comm.send<int>({5, 6}, 1 - r));
    CHECK(comm.recv<int>(1 - r).get().empty());
    CHECK(comm.recv<int>(1 - r).get() == Ints{5});
    CHECK(comm.recv<int>(1 - r).get() == Ints{5, 6});
  });
}

CASE(messages) {
  spawn(2, [](Comm& comm) {
    const int r = comm.rank();
    const int peer = 1 - r;
    yields<void>(comm.send(Ints{r, 1}, peer, INT_MAX));
    yields<void>(comm.send(Ints{r, 2}, peer));
    yields<void>(comm.send(Ints{r, 3}, peer, 0));
    CHECK(yields<Ints>(comm.recv<int>(peer, 0)) == Ints{peer, 2});
    CHECK(yields<Ints>(comm.recv<int>(peer)) == Ints{peer, 3});
    CHECK(yields<Ints>(comm.recv<int>(peer, INT_MAX)) == Ints{peer, 1});

    comm.send(std::vector<Point>{{r, 4}}, r).get();
    CHECK(comm.recv<Point>(r).get() == std::vector<Point>{{r, 4}});

    const Ints largest_without_a_receive(65536 / sizeof(int), 9);
    comm.send(largest_without_a_receive, peer).get();
    CHECK(comm.recv<int>(peer).get() == largest_without_a_receive);

    Future<Ints> incoming = comm.recv<int>(peer);
    comm.send(Ints(100'000, r), peer).get();
    CHECK(incoming.get() == Ints(100'000, peer));
  });
}

static_assert(std::is_nothrow_move_constructible_v<Comm> &&
              std::is_nothrow_move_assignable_v<Comm>);

CASE(groups) {
  spawn(4, [](Comm& comm) {
    const Comm& fixed = comm;
    static_assert(std::same_as<decltype(fixed.rank()), int>);
    static_assert(std::same_as<decltype(fixed.world()), int>);
    static_assert(std::same_as<decltype(fixed.chunk(1)), uvcoll::Bounds>);
    static_assert(std::same_as<decltype(fixed.bytes_sent()), std::uint64_t>);
    const int r = fixed.rank();
    CHECK(fixed.world() == 4);
    CHECK(fixed.chunk(10) == uvcoll::chunk_bounds(10, 4)[static_cast<unsigned>(r)]);

    // A negative color is a color like any other.
    Comm pair = yields<Comm>(comm.split((r % 2) - 1, -r));
    CHECK(pair.world() == 2 && pair.rank() == 1 - (r / 2));
    CHECK(pair.bytes_sent() == 0);
    pair.send(Ints(10), 1 - pair.rank()).get();
    CHECK(pair.recv<int>(1 - pair.rank()).get().size() == 10 && pair.bytes_sent() == 40);

    Comm other = comm.split(INT_MIN, 0).get();
    CHECK(other.world() == 4 && other.rank() == r);
    yields<void>(other.close());
    other = pair.split(0, 0).get();
    pair.close().get();
    CHECK(other.all_gather(r).get() == Ints{(r % 2) + 2, r % 2});
  });
}

CASE(barrier_waits_for_all) {
  const Gate gate;
  spawn(2, [&](Comm& comm) {
    if (comm.rank() == 1) gate.pass();
    Future<void> arrived = comm.barrier();
    if (comm.rank() == 0) {
      CHECK(!arrived.wait_for(20ms));
      gate.open();
    }
    arrived.get();
  });
}

}  // namespace compat
