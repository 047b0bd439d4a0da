#pragma once

#include <fmt/format.h>

#include <charconv>
#include <climits>
#include <uvcoll/errors.hpp>

#include "base/environment.hpp"

namespace uvcoll::detail {

/// The number in one of a launcher's variables. Throws a `UsageError` that names it otherwise.
inline int number_in(const char* name, int least = 0, int most = INT_MAX) {
  const std::string_view text = variable(name).value_or("");
  int number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && rest == text.end() && number >= least && number <= most)
    return number;
  if (text.empty()) throw UsageError(fmt::format("init: this job needs {} to be set too", name));
  throw UsageError(fmt::format("init: {} is \"{}\", which is not a number from {} to {}", name,
                               text, least, most));
}

}  // namespace uvcoll::detail
