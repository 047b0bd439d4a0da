#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace uvcoll::detail {

/// An environment variable, unless it is unset or empty.
inline std::optional<std::string_view> variable(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any.
  if (text == nullptr || *text == '\0') return std::nullopt;
  return text;
}

inline std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

}  // namespace uvcoll::detail
