// Solves Poisson's equation, -(u_xx + u_yy) = x + 2y on the unit square with u = 0 on its edge, by
// conjugate gradients. Each rank holds a strip of the grid's columns.

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <numeric>
#include <span>
#include <stdexcept>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "arguments.hpp"

namespace {

constexpr double tolerance = 1e-10;  // Of the residual's norm, relative to the first.

/// A rank's columns, row by row, in a border of one cell: the halo, or the square's edge.
struct Strip {
  Strip(std::size_t rows, std::size_t columns) : width(columns + 2), cells((rows + 2) * width) {}

  double& at(std::size_t i, std::size_t j) { return cells[i * width + j]; }
  auto column(std::size_t j) { return uvcoll::strided(std::span(cells).subspan(j), width); }

  std::size_t width;
  std::vector<double> cells;
};

void exchange_halo(uvcoll::Comm& comm, Strip& strip) {
  std::vector<uvcoll::Future<void>> sends;
  std::vector<uvcoll::Future<std::size_t>> receives;
  const auto trade = [&](int neighbour, std::size_t own, std::size_t halo) {
    receives.push_back(comm.recv_into(strip.column(halo), neighbour));
    sends.push_back(comm.send_from(strip.column(own), neighbour));
  };
  // All are posted before the first wait, so the ranks need not take turns.
  if (comm.rank() > 0) trade(comm.rank() - 1, 1, 0);
  if (comm.rank() + 1 < comm.world()) trade(comm.rank() + 1, strip.width - 2, strip.width - 1);
  for (auto& receive : receives) receive.get();
  for (auto& send : sends) send.get();
}

/// The border of `a` or of `b` must be zero, or a halo would count twice.
double dot(uvcoll::Comm& comm, const Strip& a, const Strip& b) {
  const double mine = std::inner_product(a.cells.begin(), a.cells.end(), b.cells.begin(), 0.0);
  return comm.all_reduce(mine).get();
}

struct Solution {
  int iterations;
  double peak;
  double integral;
};

Solution solve(uvcoll::Comm& comm, std::size_t size) {
  const uvcoll::Bounds mine = comm.chunk(size);
  const auto each_cell = [&](auto visit) {
    for (std::size_t i = 1; i <= size; ++i) {
      for (std::size_t j = 1; j <= mine.size(); ++j) visit(i, j);
    }
  };
  const double h = 1 / static_cast<double>(size + 1);
  Strip u(size, mine.size());
  Strip r = u;   // The residual.
  Strip ap = u;  // The stencil, applied to p.
  each_cell([&](auto i, auto j) {
    r.at(i, j) = h * h * h * static_cast<double>(mine.begin + j + 2 * i);
  });
  Strip p = r;  // The direction of search, and the only strip whose halo is filled.

  int iterations = 0;
  double rr = dot(comm, r, r);
  // Every rank gets the same bits from an all-reduce, so all leave the loop together.
  for (const double goal = rr * tolerance * tolerance; rr > goal; ++iterations) {
    exchange_halo(comm, p);
    each_cell([&](auto i, auto j) {
      ap.at(i, j) =
          4 * p.at(i, j) - p.at(i - 1, j) - p.at(i + 1, j) - p.at(i, j - 1) - p.at(i, j + 1);
    });
    const double alpha = rr / dot(comm, p, ap);
    each_cell([&](auto i, auto j) {
      u.at(i, j) += alpha * p.at(i, j);
      r.at(i, j) -= alpha * ap.at(i, j);
    });
    const double previous = std::exchange(rr, dot(comm, r, r));
    const double beta = rr / previous;
    each_cell([&](auto i, auto j) { p.at(i, j) = r.at(i, j) + beta * p.at(i, j); });
  }

  auto peak = comm.reduce(std::ranges::max(u.cells), 0, uvcoll::Op::max);
  auto sum = comm.reduce(std::accumulate(u.cells.begin(), u.cells.end(), 0.0), 0);
  return {iterations, peak.get(), h * h * sum.get()};
}

}  // namespace

int main(int argc, char** argv) try {
  int ranks = 3;
  int size = 100;
  examples::parse_arguments(argc, argv, "",
                            {{"--ranks", &ranks, 1, 1000}, {"--size", &size, 1, 1000}});
  if (ranks > size) throw std::invalid_argument("--ranks exceeds --size: a rank needs a column");

  const auto body = [&](uvcoll::Comm& comm) { return solve(comm, static_cast<std::size_t>(size)); };
  const Solution solution = uvcoll::spawn(ranks, body).front();
  std::printf("%d x %d grid, world of %d: %d iterations\npeak %.10f, integral %.10f\n", size, size,
              ranks, solution.iterations, solution.peak, solution.integral);
} catch (const std::exception& error) {
  std::fprintf(stderr, "conjugate_gradients: %s\n", error.what());
  return 1;
}
