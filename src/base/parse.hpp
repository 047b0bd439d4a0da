#pragma once

// Reads settings as people type them. A bad one is a `UsageError` that names `setting`, the flag
// or variable it came from, and says what is accepted.

#include <chrono>
#include <cstddef>
#include <limits>
#include <span>
#include <string_view>

#include "base/enum_names.hpp"

namespace uvcoll::detail {

/// A whole number from `least` to `most`.
int parse_integer(std::string_view setting, std::string_view text, int least,
                  int most = std::numeric_limits<int>::max());

/// "4096", "64K", "1.5MiB". Every unit is a power of 1,024.
std::size_t parse_size(std::string_view setting, std::string_view text);

/// "500ms", "2m", "1.5h". A bare number means seconds.
std::chrono::milliseconds parse_duration(std::string_view setting, std::string_view text);

/// The index of `text` in `choices`, in any letter case and with "-" or nothing for "_". It also
/// knows what other tools call a choice, such as "auto" and "bf16".
std::size_t parse_choice(std::string_view setting, std::string_view text,
                         std::span<const std::string_view> choices);

template <class Enum>
Enum parse_name(std::string_view setting, std::string_view text) {
  return static_cast<Enum>(parse_choice(setting, text, names<Enum>));
}

}  // namespace uvcoll::detail
