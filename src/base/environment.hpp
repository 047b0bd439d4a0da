#pragma once

#include <cstdlib>
#include <optional>
#include <string_view>

#include "base/fields.hpp"

namespace uvcoll::detail {

/// An environment variable, unless it is unset or blank. Files of settings leave blanks and line
/// ends around a value, so those are taken off.
inline std::optional<std::string_view> env_var(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any.
  if (text == nullptr || trimmed(text).empty()) return std::nullopt;
  return trimmed(text);
}

}  // namespace uvcoll::detail
