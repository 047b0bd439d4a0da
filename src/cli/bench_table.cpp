// The report of `uvcoll bench` as a table.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/bench_sweep.hpp"
#include "cli/benchmark/timer.hpp"

namespace uvcoll::cli {
namespace {

struct Column {
  std::string_view name;
  std::string_view unit;
  const char* field;
  int width;
};
using Columns = std::initializer_list<Column>;

const Columns case_columns{{"size", "(B)", "size", 10},
                           {"count", "(elements)", "count", 11},
                           {"type", "", "type", 9},
                           {"op", "", "op", 8}};
const Columns timing_columns{
    {"time", "(us)", "time_us", 9},       {"algbw", "(GB/s)", "algbw_gbps", 7},
    {"busbw", "(GB/s)", "busbw_gbps", 7}, {"#wrong", "", "wrong", 7},
    {"median", "(us)", "median_us", 8},   {"p99", "(us)", "p99_us", 8}};
const Columns overlap_columns{{"alone", "(us)", "alone_us", 10},
                              {"post", "(us)", "post_us", 9},
                              {"get", "(us)", "get_us", 9},
                              {"post+get", "(us)", "exposed_us", 10},
                              {"of alone", "(%)", "exposed_percent", 10},
                              {"#wrong", "", "wrong", 7}};

std::string text_of(const Json& value) { return format_cell(value, "N/A"); }

std::string cells(Columns columns, const Json& object) {
  std::string line;
  for (const Column& column : columns) {
    const Json& value = object.is_null() ? object : object.at(column.field);
    const bool rate = column.unit == "(GB/s)" && !value.is_null();
    const std::string text = rate ? fmt::format("{:.2f}", value.get<double>()) : text_of(value);
    line += fmt::format(" {:>{}}", text, column.width - 1);
  }
  return line;
}

std::string heading(std::string_view Column::* part, bool overlap) {
  std::string line = "#";
  const auto add = [&](Columns columns) {
    for (const Column& column : columns) line += fmt::format("{:>{}}", column.*part, column.width);
  };
  add(case_columns);
  add(overlap ? overlap_columns : timing_columns);
  if (!overlap) add(timing_columns);
  return line + '\n';
}

}  // namespace

std::string table_head(const Json& report, bool overlap) {
  const auto field = [&](const char* name) { return text_of(report.at(name)); };
  const std::string title = fmt::format(
      "# {}: ranks {}, cores {}, {}, mode {}, algorithm {}, transport {}{}{}\n#\n",
      field("collective"), field("ranks"), field("cores"),
      report.at("bind").get<bool>() ? "pinned" : "not pinned", field("mode"), field("algorithm"),
      field("transport"), field("memory") == "shared" ? ", shared buffers" : "",
      field("order") == "pairwise" ? ", pairwise order" : "");
  const std::string caption =
      overlap ? fmt::format("# The call alone, and with a sleep of {} ms between post and get\n",
                            benchmark::overlap_sleep.count())
              : fmt::format("{:39}  {:-^44}  {:-^44}\n", '#', " out of place ", " in place ");
  return title + caption + heading(&Column::name, overlap) + heading(&Column::unit, overlap);
}

std::string table_last_row(const Json& report) {
  const Json& rows = report.at("rows");
  const Json& row = rows.back();
  const bool new_root = rows.size() > 1 && rows[rows.size() - 2].at("root") != row.at("root");
  const std::string start =
      (new_root ? "# root " + text_of(row.at("root")) + "\n " : " ") + cells(case_columns, row);
  if (row.contains("overlap")) return start + cells(overlap_columns, row.at("overlap")) + '\n';
  return start + cells(timing_columns, row.at("out_of_place")) +
         cells(timing_columns, row.at("in_place")) + '\n';
}

std::string table_foot(const Json& report) {
  const Json& wrong = report.at("wrong");
  if (wrong.is_null()) return "#\n# Results were not checked\n";
  return fmt::format("#\n# Wrong elements: {} {}\n", text_of(wrong), wrong == 0 ? "OK" : "FAILED");
}

}  // namespace uvcoll::cli
