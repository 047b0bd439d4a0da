#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>

namespace uvcoll::detail {

/// An environment variable, unless it is unset or empty.
inline std::optional<std::string_view> env_var(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any.
  if (text == nullptr || *text == '\0') return std::nullopt;
  return text;
}

}  // namespace uvcoll::detail
