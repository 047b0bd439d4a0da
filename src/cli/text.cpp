#include "cli/text.hpp"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace uvcoll::cli {

void print_line(std::string_view line) {
  fmt::print("{}\n", line);
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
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
