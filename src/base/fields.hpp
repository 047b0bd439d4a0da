#pragma once

// Takes apart text that programs wrote. Streams would not do, since they follow the locale.

#include <algorithm>
#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>
#include <vector>

namespace uvcoll::detail {

inline constexpr std::string_view blank_characters = " \t\n\v\f\r";

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blank_characters), text.size()));
  return text.substr(0, text.find_last_not_of(blank_characters) + 1);
}

/// Without the two characters at its ends, and the blanks within them, if it has both.
inline std::string_view unwrapped(std::string_view text, char first, char last) {
  const bool wraps = text.size() >= 2 && text.front() == first && text.back() == last;
  return wraps ? trimmed(text.substr(1, text.size() - 2)) : text;
}

/// What lies between any of the `separators`, empty fields included.
inline std::vector<std::string_view> fields_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> fields;
  while (true) {
    const std::size_t end = text.find_first_of(separators);
    fields.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return fields;
    text.remove_prefix(end + 1);
  }
}

inline std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words = fields_of(text, blank_characters);
  std::erase(words, std::string_view());
  return words;
}

/// Nothing unless the whole of `text` is a number that fits.
template <std::integral T>
std::optional<T> number_in(std::string_view text, int base = 10) {
  T value = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc() && rest == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace uvcoll::detail
