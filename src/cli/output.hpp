#pragma once

// A command builds its report as JSON. Its table and its CSV are views of that.

#include <cstddef>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "cli/command.hpp"

namespace uvcoll::cli {

using Json = nlohmann::ordered_json;

enum class Format : std::uint8_t { table, json, csv };

/// Adds --format, --json and --csv.
void add_format_flags(std::vector<Flag>& flags, Format& format);

struct OutputError : std::system_error {
  explicit OutputError(int error)
      : system_error(error, std::generic_category(), "cannot write to standard output") {}
};

/// Writes to standard output at once, or throws `OutputError`.
void print(std::string_view text);

void print_error(std::string_view message);

/// As JSON, or as CSV with a record for each of its `rows`.
std::string format_report(const Json& report, Format format);

/// Stands for figures that do not exist: null, but in CSV they keep their columns.
Json absent(Json figures, Format format);

/// As a table shows it, with `if_null` for a figure that does not exist.
std::string format_cell(const Json& value, std::string_view if_null);

/// "64 KiB", or "65,508 B" for what is no whole number of a larger unit.
std::string format_bytes(std::size_t bytes);

/// At least three significant digits from 0.1 up, and never an exponent.
std::string format_figure(double value);

}  // namespace uvcoll::cli
