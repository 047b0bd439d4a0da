#include "base/parse.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/fields.hpp"

namespace uvcoll::detail {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

// clang-format off
constexpr auto size_units = std::to_array<Unit>({
  {"", 1}, {"b", 1},
  {"k", 0x1p10}, {"kb", 0x1p10}, {"kib", 0x1p10}, {"m", 0x1p20}, {"mb", 0x1p20}, {"mib", 0x1p20},
  {"g", 0x1p30}, {"gb", 0x1p30}, {"gib", 0x1p30}, {"t", 0x1p40}, {"tb", 0x1p40}, {"tib", 0x1p40}});
// clang-format on

constexpr auto time_units = std::to_array<Unit>(
    {{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"sec", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}});

/// Spellings from MPI, NCCL and PyTorch, and ours for each. Both are without separators.
constexpr auto other_spellings = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"auto", "automatic"},      {"avg", "mean"},    {"average", "mean"},   {"product", "prod"},
     {"band", "bitand"},         {"bor", "bitor"},   {"bxor", "bitxor"},    {"half", "float16"},
     {"fp16", "float16"},        {"f16", "float16"}, {"bf16", "bfloat16"},  {"float", "float32"},
     {"fp32", "float32"},        {"f32", "float32"}, {"double", "float64"}, {"fp64", "float64"},
     {"f64", "float64"},         {"int", "int32"},   {"long", "int64"},     {"bcast", "broadcast"},
     {"exscan", "exclusivescan"}});

/// Trimmed and in lower case, whatever the locale.
std::string normalised(std::string_view text) {
  std::string lower(trimmed(text));
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string without_separators(std::string_view text) {
  std::string word = normalised(text);
  std::erase_if(word, [](char c) { return c == '_' || c == '-'; });
  return word;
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

int parse_integer(std::string_view setting, std::string_view text, int least, int most) {
  const std::optional<int> value = number_in<int>(text);
  if (value && *value >= least && *value <= most) return *value;
  throw UsageError(
      fmt::format("{}: \"{}\" is not a whole number from {} to {}", setting, text, least, most));
}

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
  std::string wanted = without_separators(text);
  for (const auto& [other, ours] : other_spellings) {
    if (wanted == other) wanted = ours;
  }
  // A sign is not a separator: "-1" must not pass for "1".
  const auto found = normalised(text).starts_with('-')
                         ? choices.end()
                         : std::ranges::find(choices, wanted, without_separators);
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  throw UsageError(
      fmt::format("{}: \"{}\" is not one of {}", setting, text, fmt::join(choices, ", ")));
}

}  // namespace uvcoll::detail
