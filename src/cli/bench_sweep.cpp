#include "cli/bench_sweep.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/benchmark/affinity.hpp"
#include "cli/benchmark/timer.hpp"

namespace uvcoll::cli {
namespace {

using benchmark::Case;
using benchmark::Collective;

int iterations_for(const Sweep& sweep, const Case& what, int world) {
  if (sweep.iterations) return *sweep.iterations;
  if (sweep.overlap) return 10;
  if (what.collective == Collective::split || what.collective == Collective::split_barrier_close)
    return 100;
  constexpr std::size_t bytes_per_row = std::size_t{128} << 20U;
  const std::size_t bytes = std::max<std::size_t>(what.bytes(world), 1);
  return static_cast<int>(std::clamp<std::size_t>(bytes_per_row / bytes, 20, 1000));
}

Json wrong_json(const Timing& timing) { return timing.wrong ? Json(*timing.wrong) : Json(); }

Json timing_json(const Case& what, const Timing& timing, int world) {
  const double algbw = static_cast<double>(what.bytes(world)) / timing.mean_us / 1e3;
  return {{"time_us", timing.mean_us},
          {"algbw_gbps", algbw},
          {"busbw_gbps", algbw * what.bus_factor(world)},
          {"wrong", wrong_json(timing)},
          {"median_us", timing.median_us},
          {"p99_us", timing.p99_us}};
}

Json overlap_json(const Timing& alone, const Timing& halves) {
  return {{"sleep_ms", benchmark::overlap_sleep.count()},
          {"alone_us", alone.median_us},
          {"post_us", halves.post_us},
          {"get_us", halves.get_us},
          {"exposed_us", halves.median_us},
          {"exposed_percent", 100 * halves.median_us / alone.median_us},
          {"wrong", alone.wrong ? Json(*alone.wrong + halves.wrong.value_or(0)) : Json()}};
}

/// Adds the wrong elements that it finds to `wrong`.
Json measure_row(Comm& comm, const Sweep& sweep, Case what, std::size_t& wrong) {
  const benchmark::Traits& traits = what.traits();
  const bool custom = what.collective == Collective::all_reduce_custom;
  Method method = sweep.method;
  method.iterations = iterations_for(sweep, what, comm.world());
  Json row{{"size", what.bytes(comm.world())},
           {"count", what.count},
           {"type", traits.payload == benchmark::Payload::none ? "none" : to_string(what.type)},
           {"op", traits.takes_op ? to_string(what.op) : (custom ? "custom" : "none")},
           {"root", traits.takes_root ? Json(what.root) : Json()},
           {"iters", method.iterations}};
  const auto timed = [&](bool in_place, bool overlap) {
    what.in_place = in_place;
    const Timing timing = measure(comm, what, method, overlap);
    wrong += timing.wrong.value_or(0);
    return timing;
  };
  const auto placement = [&](bool exists, bool in_place) {
    if (!exists) return absent(timing_json(what, {.mean_us = 1, .wrong = {}}, 1), sweep.format);
    return timing_json(what, timed(in_place, false), comm.world());
  };
  if (sweep.overlap) {
    const Timing alone = timed(what.prefers_in_place(), false);
    row["overlap"] = overlap_json(alone, timed(what.prefers_in_place(), true));
  } else {
    row["out_of_place"] = placement(traits.out_of_place, false);
    row["in_place"] = placement(traits.in_place, true);
  }
  return row;
}

}  // namespace

SweepResult run_sweep(Comm& comm, const Sweep& sweep) {
  Json report{{"command", "bench"},
              {"version", UVCOLL_VERSION},
              {"collective", sweep.cases.front().traits().name},
              {"ranks", comm.world()},
              {"cores", benchmark::allowed_cores().size()},
              {"bind", sweep.bind},
              {"mode", to_string(sweep.options.mode)},
              {"algorithm", to_string(sweep.options.algorithm)},
              {"order", to_string(sweep.options.order)},
              {"transport", to_string(sweep.options.transport)},
              {"memory", sweep.method.shared_memory ? "shared" : "ordinary"},
              {"agg_iters", sweep.method.aggregated},
              {"average", static_cast<int>(sweep.method.average)},
              {"rows", Json::array()}};
  if (sweep.bind) benchmark::bind_to_core(comm.rank());

  SweepResult result;
  const auto printed = [&](const std::string& text) {
    try {
      if (comm.rank() == 0) print(text);
    } catch (const OutputError& error) {
      result.output_error = error.code().value();
    }
    result.output_error = comm.broadcast(result.output_error, 0).get();
    return result.output_error == 0;
  };
  const bool table = sweep.format == Format::table;
  if (table && !printed(table_head(report, sweep.overlap))) return result;
  for (const Case& what : sweep.cases) {
    report["rows"].push_back(measure_row(comm, sweep, what, result.wrong));
    if (table && !printed(table_last_row(report))) return result;
  }
  report["wrong"] = sweep.method.checks == 0 ? Json() : Json(result.wrong);
  printed(table ? table_foot(report) : format_report(report, sweep.format));
  return result;
}

}  // namespace uvcoll::cli
