#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>

#include "base/fields.hpp"

namespace uvcoll::detail {

/// An environment variable, unless it is unset or blank. Files of settings leave blanks, line ends
/// and quotes around a value, so those are taken off.
inline std::optional<std::string_view> env_var(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any.
  if (text == nullptr) return std::nullopt;
  const std::string_view value = unwrapped(unwrapped(trimmed(text), '"', '"'), '\'', '\'');
  return value.empty() ? std::nullopt : std::optional(value);
}

}  // namespace uvcoll::detail
