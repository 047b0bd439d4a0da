#include "cli/output.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <nlohmann/json.hpp>

namespace uvcoll::cli {
namespace {

/// Quoted as in RFC 4180. Null is empty.
std::string csv_field(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  const auto& text = value.get_ref<const std::string&>();
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

struct CsvRecord {
  std::vector<std::string> names;
  std::vector<std::string> fields;

  /// Nested names are joined with "_". The array of rows gives way to the one `row`.
  void add(const Json& object, const Json& row, const std::string& prefix = "") {
    for (const auto& item : object.items()) {
      if (item.value().is_array()) {
        add(row, row);
      } else if (item.value().is_object()) {
        add(item.value(), row, prefix + item.key() + '_');
      } else {
        names.push_back(prefix + item.key());
        fields.push_back(csv_field(item.value()));
      }
    }
  }
};

}  // namespace

void add_format_flags(std::vector<Flag>& flags, Format& format) {
  const auto set = [&format](auto flag, auto text) {
    constexpr std::array<std::string_view, 3> names{"table", "json", "csv"};
    format = static_cast<Format>(detail::parse_choice(flag, text, names));
  };
  flags.push_back({"--format", "NAME", "table (the default), json or csv", set});
  flags.push_back(switch_flag("--json", "The same as --format json", format, Format::json));
  flags.push_back(switch_flag("--csv", "The same as --format csv", format, Format::csv));
}

void print(std::string_view text) {
  (void)std::signal(SIGPIPE, SIG_IGN);  // A rank that died of it would look like a failed job.
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw OutputError(errno);
  }
}

void print_error(std::string_view message) { std::cerr << fmt::format("uvcoll: {}\n", message); }

std::string format_report(const Json& report, Format format) {
  if (format == Format::json)
    return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  std::string text;
  for (const Json& row : report.at("rows")) {
    CsvRecord record;
    record.add(report, row);
    if (text.empty()) text = fmt::format("{}\r\n", fmt::join(record.names, ","));
    text += fmt::format("{}\r\n", fmt::join(record.fields, ","));
  }
  return text;
}

Json absent(Json figures, Format format) {
  for (Json& figure : figures) figure = nullptr;
  return format == Format::csv ? figures : Json();
}

std::string format_cell(const Json& value, std::string_view if_null) {
  if (value.is_null()) return std::string(if_null);
  if (value.is_number_float()) return format_figure(value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 != units.size(); ++unit) bytes /= 1024;
  std::string digits = std::to_string(bytes);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return fmt::format("{} {}", digits, units.at(unit));
}

std::string format_figure(double value) {
  int decimals = 3;
  for (const double bound : {1.0, 100.0, 1000.0}) {
    if (value >= bound) --decimals;
  }
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace uvcoll::cli
