// Strided views, and counts for each rank.

#include <chrono>
#include <numeric>
#include <thread>

#include "contract/harness.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using Grid = std::vector<int>;

Grid numbered_grid(std::size_t count, int first) {
  Grid grid(count);
  std::iota(grid.begin(), grid.end(), first);
  return grid;
}

Grid elements_of(Strided<int> view) {
  Grid all(view.size());
  for (std::size_t i = 0; i != all.size(); ++i) all[i] = view[i];
  return all;
}

TEST_CASE("a strided view takes the first elements of every stride") {
  Grid grid = numbered_grid(10, 0);
  CHECK(elements_of(strided(grid, 4)) == Grid{0, 4, 8});
  CHECK(elements_of(strided(std::span(grid).subspan(2), 4)) == Grid{2, 6});
  CHECK(elements_of(strided(grid, 4, 3)) == Grid{0, 1, 2, 4, 5, 6, 8, 9});
  CHECK(elements_of(strided(grid, 99)) == Grid{0});
  CHECK(strided(std::span<const int>(), 3).size() == 0);
  CHECK_THROWS_AS(strided(grid, 0), UsageError);
  CHECK_THROWS_WITH(strided(grid, static_cast<std::size_t>(-2)), contains("the stride is -2"));
  CHECK_THROWS_WITH(strided(grid, 2, 3), contains("block length is 3"));
  CHECK_THROWS_WITH(strided(grid, 2, 0), contains("block length is 0"));
}

TEST_CASE("columns are exchanged within one grid and the gaps stay untouched") {
  check(2, [](Comm& comm, Probe& probe) {
    constexpr std::size_t width = 8;
    const int peer = 1 - comm.rank();
    for (const std::size_t rows : {0UL, 1UL, 100UL, 70'000UL}) {
      for (const std::size_t block : {1UL, 2UL, 3UL}) {
        Grid grid = numbered_grid((rows + 1) * width, comm.rank() << 24);
        Grid expected = grid;
        for (std::size_t i = 0; i != rows * width; ++i) {
          if (i % width < block) expected[i + 4] = (peer << 24) + static_cast<int>(i);
        }
        // The receive has room for a row more.
        auto received = comm.recv_into(strided(std::span(grid).subspan(4), width, block), peer);
        comm.send_from(strided(std::span(std::as_const(grid)).first(rows * width), width, block),
                       peer)
            .get();
        probe.equal(received.get(), rows * block);
        probe.equal(grid, expected);
      }
    }
    Grid grid = numbered_grid(6, 0);
    comm.send_from(strided(grid, 2), peer).get();
    probe.equal(comm.recv<int>(peer).get(), {0, 2, 4});
    comm.send<int>({7, 8}, peer).get();
    probe.equal(comm.recv_any_into(strided(grid, 3)).get().count, 2U);
    probe.equal(grid, {7, 1, 2, 8, 4, 5});
  });
}

TEST_CASE("collectives take strided views, with strides that differ by rank") {
  check(3, [](Comm& comm, Probe& probe) {
    const std::size_t stride = rank_of(comm) + 1;
    Grid grid(3 * stride, -1);
    const auto column = strided(grid, stride);
    const auto fill = [&] {
      for (std::size_t i = 0; i != 3; ++i) column[i] = (10 * comm.rank()) + static_cast<int>(i);
    };
    fill();
    comm.all_reduce_into(column, column).get();
    probe.equal(elements_of(column), {30, 33, 36});
    fill();
    const Grid own = elements_of(column);
    comm.reduce_into(column, column, 1, Op::max).get();
    probe.equal(elements_of(column), comm.rank() == 1 ? Grid{20, 21, 22} : own);
    comm.broadcast_into(column, 1).get();
    probe.equal(elements_of(column), {20, 21, 22});
    const int rank = comm.rank();
    comm.all_gather_into(rank, column).get();
    probe.equal(elements_of(column), {0, 1, 2});
    fill();
    Grid row(3);
    comm.all_to_all_into(column, row).get();
    probe.equal(row, {rank, 10 + rank, 20 + rank});
    probe.equal(std::ranges::count(grid, -1), std::ssize(grid) - 3);
    probe.refuses([&] { return comm.all_reduce_into(strided(row, 2), row); }, "in has 2 elements");
  });
}

TEST_CASE("an all-to-all within one strided view sends what it held before") {
  check(2, [](Comm& comm, Probe& probe) {
    constexpr std::size_t part = 400'000;
    Grid grid(4 * part, comm.rank());
    if (comm.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    comm.all_to_all_into(strided(grid, 2), strided(grid, 2)).get();
    Grid expected(part, 0);
    expected.resize(2 * part, 1);
    probe.equal(elements_of(strided(grid, 2)), expected);
  });
}

TEST_CASE("scatter and reduce-scatter take counts") {
  for (const Order order : {Order::ring, Order::pairwise}) {
    check(3, {.order = order}, [](Comm& comm, Probe& probe) {
      for (const std::size_t unit : {1UL, 70'001UL}) {
        const std::vector<std::size_t> counts{unit, 0, 2 * unit};
        const std::size_t own = counts[rank_of(comm)];
        const int first = comm.rank() == 0 ? 0 : static_cast<int>(unit);
        const Grid all = numbered_grid(3 * unit, 0);
        Grid part(own);
        comm.scatter_into(std::span(all).first(comm.rank() == 1 ? all.size() : 0),
                          std::span(counts).first(comm.rank() == 2 ? 0 : 3), part, 1)
            .get();
        probe.equal(part, numbered_grid(own, first));

        std::vector<double> sums(all.begin(), all.end());
        const std::span chunk = std::span(sums).subspan(static_cast<std::size_t>(first), own);
        comm.reduce_scatter_into(sums, counts, chunk, Op::mean).get();
        probe.equal(Grid(chunk.begin(), chunk.end()), part);
      }
      Grid in(4);
      Grid out(1);
      probe.refuses([&] { return comm.reduce_scatter_into(in, {1, 1, 1}, out); },
                    "counts add up to 3, but in has 4");
      probe.refuses([&] { return comm.reduce_scatter_into(in, {2, 2}, out); },
                    "counts has 2 entries");
      probe.refuses([&] { return comm.scatter_into(in, {2, 0, 2}, out, 0); }, "out has 1 elements");
      probe.refuses([&] { return comm.scatter_into(in, {SIZE_MAX, 4, 1}, out, 0); }, "overflows");
    });
  }
}

}  // namespace
}  // namespace contract
