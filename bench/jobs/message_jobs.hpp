#pragma once

// The jobs "serve" and "column", for any library. It gives `rank`, `world`, `barrier`, blocking
// `send`, `receive` and `receive_any`, and `ways_to_exchange` a column.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <functional>
#include <span>
#include <stdexcept>
#include <thread>
#include <vector>

#include "cli/benchmark/affinity.hpp"
#include "report.hpp"

namespace jobs {

/// Rank 0 takes `each` messages from every other rank, and returns how many that were a second.
template <class Library>
double serve(Library& library, std::size_t bytes, int each, bool answers) {
  std::vector<int> message(std::max(bytes / sizeof(int), 1UL));
  library.barrier();
  const double start = now_seconds();
  if (library.rank() != 0) {
    for (int i = 0; i != each; ++i) {
      message.back() = i;
      library.send(message, 0);
      if (answers) library.receive(message, 0);
    }
    return 0;
  }
  std::vector<int> expected(static_cast<std::size_t>(library.world()));
  const int all = each * (library.world() - 1);
  for (int i = 0; i != all; ++i) {
    const int source = library.receive_any(message);
    if (message.back() != expected[static_cast<std::size_t>(source)]++)
      throw std::runtime_error("wrong message");
    if (answers) library.send(message, source);
  }
  return all / (now_seconds() - start);
}

/// The share of a core that rank 0's process takes while nobody sends.
template <class Library>
double serve_nobody(Library& library) {
  std::vector<int> message(1);
  library.barrier();
  const double start = now_seconds();
  const std::clock_t used = std::clock();
  if (library.rank() == 0) {
    library.receive_any(message);
  } else {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    if (library.rank() == 1) library.send(message, 0);
  }
  return static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC / (now_seconds() - start);
}

/// Reports messages a second from senders that run ahead, and from those that wait for an answer;
/// and the idle share.
template <class Library>
void report_serving(Library& library, std::size_t bytes) {
  uvcoll::benchmark::bind_to_core(library.rank());
  const auto senders = static_cast<std::size_t>(library.world() - 1);
  const auto each =
      static_cast<int>(std::max((std::size_t{1} << 30U) / (bytes + 2048) / senders, 10UL));
  serve(library, bytes, each / 10, false);
  const double streamed = serve(library, bytes, each, false);
  serve(library, bytes, 2, true);
  const double answered = serve(library, bytes, std::max(each / 16, 2), true);
  const double idle = serve_nobody(library);
  if (library.rank() == 0) report(streamed, answered, idle);
}

/// A grid of doubles, whose last inner column goes to the right neighbour's first column.
struct Grid {
  explicit Grid(std::size_t column_bytes)
      : rows(std::max(column_bytes / sizeof(double), 1UL)),
        width(std::min(rows, 1024UL) + 2),
        cells(rows * width) {}

  std::span<double> from_column(std::size_t j) { return std::span(cells).subspan(j); }

  std::size_t rows;
  std::size_t width;
  std::vector<double> cells;
};

using Exchanges = std::vector<std::function<void()>>;

/// Reports the median time of the library's fastest way, in batches of exchanges back to back.
template <class Library>
void report_column_exchange(Library& library, std::size_t bytes) {
  uvcoll::benchmark::bind_to_core(library.rank());
  Grid grid(bytes);
  const int left = (library.rank() + library.world() - 1) % library.world();
  const std::size_t batch = 1 + (50'000 / (grid.rows + 64));
  const auto value = [](int rank, std::size_t row, std::size_t turn) {
    return static_cast<double>(row + turn) + (rank / 1024.0);
  };
  std::vector<double> medians;
  for (const auto& exchange :
       library.ways_to_exchange(grid, left, (library.rank() + 1) % library.world())) {
    std::vector<double> times(41);
    for (std::size_t turn = 0; turn != times.size(); ++turn) {
      for (std::size_t i = 0; i != grid.rows; ++i)
        grid.cells[((i + 1) * grid.width) - 2] = value(library.rank(), i, turn);
      library.barrier();
      const double start = now_seconds();
      for (std::size_t i = 0; i != batch; ++i) exchange();
      times[turn] = (now_seconds() - start) / static_cast<double>(batch);
      for (std::size_t i = 0; i != grid.rows; ++i) {
        if (grid.cells[i * grid.width] != value(left, i, turn))
          throw std::runtime_error("wrong column");
      }
    }
    std::ranges::sort(times);
    medians.push_back(times[times.size() / 2]);
  }
  report(1e6 * std::ranges::min(medians));
}

}  // namespace jobs
