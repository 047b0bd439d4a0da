#include "cli/bench_sweep.hpp"

#include <algorithm>

#include "cli/affinity.hpp"
#include "cli/bench_table.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"

namespace uvcoll::cli {
namespace {

int iterations_for(const Sweep& sweep, std::size_t bytes) {
  if (sweep.iterations) return *sweep.iterations;
  if (sweep.overlap) return 10;
  if (sweep.collective == Collective::split) return 100;
  constexpr std::size_t bytes_per_row = std::size_t{128} << 20U;
  return static_cast<int>(
      std::clamp<std::size_t>(bytes_per_row / std::max<std::size_t>(bytes, 1), 20, 1000));
}

Row measure_row(Comm& comm, const Sweep& sweep, Trial trial) {
  const Traits& traits = traits_of(trial.collective);
  Row row;
  row.trial = trial;
  row.iterations = iterations_for(sweep, trial.bytes(comm.world()));
  const Repeats repeats{sweep.warmup, row.iterations};
  if (sweep.overlap) {
    // Out of place, a broadcast would count its root's copy as part of posting.
    trial.in_place = !traits.out_of_place || trial.collective == Collective::broadcast;
    row.overlap = measure_overlap(comm, trial, repeats);
    return row;
  }
  trial.in_place = false;
  if (traits.out_of_place) row.out_of_place = measure(comm, trial, repeats);
  trial.in_place = true;
  if (traits.in_place) row.in_place = measure(comm, trial, repeats);
  return row;
}

template <class Figures>
std::size_t wrong_in(const std::optional<Figures>& figures) {
  return figures ? figures->wrong.value_or(0) : 0;
}

}  // namespace

Bandwidth bandwidth_of(const Trial& trial, const Timing& timing, int world) {
  const double algorithm = static_cast<double>(trial.bytes(world)) / timing.mean_us / 1e3;
  return {algorithm, algorithm * bus_factor(trial.collective, world)};
}

std::size_t run_sweep(Comm& comm, const Sweep& sweep) {
  SweepReport report;
  report.world = comm.world();
  report.cores = allowed_core_count();
  if (sweep.bind) bind_to_core(comm.rank());

  const bool prints_table = comm.rank() == 0 && !sweep.json;
  if (prints_table) print_line(table_head(sweep, report));
  for (const Trial& trial : sweep.trials) {
    const Row& row = report.rows.emplace_back(measure_row(comm, sweep, trial));
    report.wrong += wrong_in(row.out_of_place) + wrong_in(row.in_place) + wrong_in(row.overlap);
    if (prints_table) print_line(table_row(row, report.world));
  }
  if (prints_table) print_line(table_foot(report));
  if (comm.rank() == 0 && sweep.json) print_line(to_json(sweep, report));
  return report.wrong;
}

}  // namespace uvcoll::cli
