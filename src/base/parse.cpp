#include "base/parse.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>
#include <uvcoll/errors.hpp>

namespace uvcoll::detail {

namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr double kilo = 1024;
constexpr double mega = kilo * kilo;
constexpr double giga = mega * kilo;
constexpr double tera = giga * kilo;

constexpr auto size_units = std::to_array<Unit>({{"", 1},
                                                 {"b", 1},
                                                 {"k", kilo},
                                                 {"kb", kilo},
                                                 {"kib", kilo},
                                                 {"m", mega},
                                                 {"mb", mega},
                                                 {"mib", mega},
                                                 {"g", giga},
                                                 {"gb", giga},
                                                 {"gib", giga},
                                                 {"t", tera},
                                                 {"tb", tera},
                                                 {"tib", tera}});

constexpr auto time_units = std::to_array<Unit>(
    {{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"sec", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}});

std::string normalised(std::string_view text) {
  const auto is_blank = [](char c) { return std::isspace(static_cast<unsigned char>(c)) != 0; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

/// A number and a unit. A tiny limit rounds to 1, since 0 would mean "none".
std::optional<std::int64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  constexpr double largest = 0x1p52;
  const std::string clean = normalised(text);
  const char* end = clean.data() + clean.size();
  double number = 0;
  const auto [rest, error] = std::from_chars(clean.data(), end, number);
  const auto unit = std::ranges::find(units, normalised({rest, end}), &Unit::name);
  if (error != std::errc() || unit == units.end()) return std::nullopt;
  const double quantity = number * unit->factor;
  if (std::isnan(quantity) || quantity < 0 || quantity > largest) return std::nullopt;
  return quantity > 0 ? std::max<std::int64_t>(1, std::llround(quantity)) : 0;
}

}  // namespace

std::size_t parse_size(std::string_view setting, std::string_view text) {
  if (const auto bytes = parse_quantity(text, size_units)) return static_cast<std::size_t>(*bytes);
  throw UsageError(fmt::format(
      "{}: \"{}\" is not a size; give bytes, or a number with K, M or G (4096, 64K, 1MiB)", setting,
      text));
}

std::chrono::milliseconds parse_duration(std::string_view setting, std::string_view text) {
  if (const auto ms = parse_quantity(text, time_units)) return std::chrono::milliseconds(*ms);
  throw UsageError(fmt::format(
      "{}: \"{}\" is not a time; give a number with ms, s, m or h (500ms, 2m), or 0 for none",
      setting, text));
}

std::size_t parse_choice(std::string_view setting, std::string_view text,
                         std::span<const std::string_view> choices) {
  std::string wanted = normalised(text);
  std::ranges::replace(wanted, '-', '_');
  const auto found = std::ranges::find(choices, wanted);
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  throw UsageError(
      fmt::format("{}: \"{}\" is not one of {}", setting, text, fmt::join(choices, ", ")));
}

}  // namespace uvcoll::detail
