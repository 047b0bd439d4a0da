#include "join/quote.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace uvcoll::detail {

std::string without_secrets(std::string_view text) {
  constexpr std::size_t most_digits = 10;  // Any int.
  std::string shown;
  while (!text.empty()) {
    const std::size_t digits = text.find_first_not_of("0123456789abcdefABCDEF");
    const std::string_view run = text.substr(0, std::max<std::size_t>(digits, 1));
    shown += run.size() > most_digits ? "..." : run;
    text.remove_prefix(run.size());
  }
  return shown;
}

std::string quote(std::string_view text) {
  constexpr std::size_t most_shown = 60;
  const std::string safe = without_secrets(text);
  std::string shown;
  for (const char c : safe.substr(0, most_shown)) {
    const bool printable = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    shown +=
        printable ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return safe == text && text.size() <= most_shown
             ? fmt::format("\"{}\"", shown)
             : fmt::format("\"{}\" ({} bytes in all)", shown, text.size());
}

}  // namespace uvcoll::detail
