#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace uvcoll::cli {

/// Writes a line to standard output at once, so that a pipe shows progress and a fork copies none.
void print_line(std::string_view line);

/// "64 KiB", or "65,508 B" for what is no whole number of a larger unit.
std::string format_bytes(std::size_t bytes);

/// At least three significant digits from 0.1 up, and never an exponent.
std::string format_figure(double value);

}  // namespace uvcoll::cli
