#include "cli/bench_table.hpp"

#include <fmt/format.h>

#include <cstddef>
#include <optional>
#include <string_view>

#include "cli/text.hpp"

namespace uvcoll::cli {
namespace {

using Cell = std::string_view;

constexpr Cell absent = "N/A";

std::string trial_cells(char margin, Cell size, Cell count, Cell type, Cell op) {
  return fmt::format("{}{:>10} {:>10} {:>8} {:>7}", margin, size, count, type, op);
}

std::string timing_cells(Cell time, Cell algbw, Cell busbw, Cell wrong, Cell median, Cell p99) {
  return fmt::format("  {:>7} {:>6} {:>6} {:>6} {:>7} {:>7}", time, algbw, busbw, wrong, median,
                     p99);
}

std::string overlap_cells(Cell alone, Cell post, Cell get, Cell both, Cell share, Cell wrong) {
  return fmt::format("  {:>8} {:>8} {:>8} {:>9} {:>9} {:>6}", alone, post, get, both, share, wrong);
}

std::string wrong_cell(std::optional<std::size_t> wrong) {
  return wrong ? std::to_string(*wrong) : std::string(absent);
}

std::string timing_cells(const Trial& trial, const std::optional<Timing>& timing, int world) {
  if (!timing) return timing_cells(absent, absent, absent, absent, absent, absent);
  const Bandwidth bandwidth = bandwidth_of(trial, *timing, world);
  return timing_cells(format_figure(timing->mean_us), fmt::format("{:.2f}", bandwidth.algorithm),
                      fmt::format("{:.2f}", bandwidth.bus), wrong_cell(timing->wrong),
                      format_figure(timing->median_us), format_figure(timing->p99_us));
}

}  // namespace

std::string table_head(const Sweep& sweep, const SweepReport& report) {
  const std::string title =
      fmt::format("# {}: ranks {}, cores {}, {}, mode {}, algorithm {}, transport {}\n#\n",
                  traits_of(sweep.collective).name, report.world, report.cores,
                  sweep.bind ? "pinned" : "not pinned", to_string(sweep.options.mode),
                  to_string(sweep.options.algorithm), to_string(sweep.options.transport));
  const std::string names = trial_cells('#', "size", "count", "type", "op");
  const std::string units = trial_cells('#', "(B)", "(elements)", "", "");
  if (sweep.overlap) {
    return fmt::format(
        "{}# The call alone, and with a sleep of {} ms between post and get\n"
        "{}{}\n{}{}",
        title, overlap_sleep.count(), names,
        overlap_cells("alone", "post", "get", "post+get", "of alone", "#wrong"), units,
        overlap_cells("(us)", "(us)", "(us)", "(us)", "(%)", ""));
  }
  const std::string timing_names =
      timing_cells("time", "algbw", "busbw", "#wrong", "median", "p99");
  const std::string timing_units = timing_cells("(us)", "(GB/s)", "(GB/s)", "", "(us)", "(us)");
  const std::size_t width = timing_names.size() - 2;
  return fmt::format("{}{}  {:-^{}}  {:-^{}}\n{}{}{}\n{}{}{}", title,
                     trial_cells('#', "", "", "", ""), " out of place ", width, " in place ", width,
                     names, timing_names, timing_names, units, timing_units, timing_units);
}

std::string table_row(const Row& row, int world) {
  const Trial& trial = row.trial;
  const std::string start =
      trial_cells(' ', std::to_string(trial.bytes(world)), std::to_string(trial.count),
                  trial.type_name(), trial.op_name());
  if (const auto& overlap = row.overlap) {
    return start + overlap_cells(format_figure(overlap->alone_us), format_figure(overlap->post_us),
                                 format_figure(overlap->get_us), format_figure(overlap->exposed_us),
                                 format_figure(overlap->exposed_percent()),
                                 wrong_cell(overlap->wrong));
  }
  return start + timing_cells(trial, row.out_of_place, world) +
         timing_cells(trial, row.in_place, world);
}

std::string table_foot(const SweepReport& report) {
  return fmt::format("#\n# Wrong elements: {} {}", report.wrong,
                     report.wrong == 0 ? "OK" : "FAILED");
}

}  // namespace uvcoll::cli
