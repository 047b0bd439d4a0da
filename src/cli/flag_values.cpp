#include "cli/flag_values.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cstddef>
#include <initializer_list>
#include <system_error>
#include <utility>
#include <uvcoll/errors.hpp>

#include "base/parse.hpp"
#include "collectives/names.hpp"

namespace uvcoll::cli {
namespace {

template <class Enum>
using Aliases = std::initializer_list<std::pair<std::string_view, Enum>>;

template <class Enum>
std::vector<Enum> parse_one_or_all(std::string_view flag, std::string_view text,
                                   Aliases<Enum> aliases) {
  std::vector<std::string_view> choices;
  std::vector<Enum> values;
  for (const std::string_view name : detail::names<Enum>) {
    values.push_back(static_cast<Enum>(choices.size()));
    choices.push_back(name);
  }
  for (const auto& alias : aliases) choices.push_back(alias.first);
  choices.emplace_back("all");

  const std::size_t index = detail::parse_choice(flag, text, choices);
  if (index == choices.size() - 1) return values;
  if (index < values.size()) return {values[index]};
  return {std::data(aliases)[index - values.size()].second};
}

}  // namespace

int parse_integer(std::string_view flag, std::string_view text, int least, int most) {
  int value = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || stop != text.end() || value < least || value > most) {
    throw UsageError(
        fmt::format("{}: \"{}\" is not a whole number from {} to {}", flag, text, least, most));
  }
  return value;
}

std::vector<DType> parse_types(std::string_view flag, std::string_view text) {
  return parse_one_or_all<DType>(
      flag, text,
      {{"float", DType::float32}, {"double", DType::float64}, {"half", DType::float16}});
}

std::vector<Op> parse_ops(std::string_view flag, std::string_view text) {
  return parse_one_or_all<Op>(flag, text, {{"avg", Op::mean}});
}

Collective parse_collective(std::string_view flag, std::string_view text) {
  std::vector<std::string_view> choices;
  choices.reserve(collective_traits.size() + 1);
  for (const Traits& traits : collective_traits) choices.push_back(traits.name);
  choices.emplace_back("alltoall");  // As nccl-tests spells it.
  const std::size_t index = detail::parse_choice(flag, text, choices);
  return index < collective_traits.size() ? static_cast<Collective>(index) : Collective::all_to_all;
}

}  // namespace uvcoll::cli
