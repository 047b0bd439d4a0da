#pragma once

// Makes text of unknown origin fit for an error message.

#include <string>
#include <string_view>

namespace uvcoll::detail {

/// With "..." for every long run of hexadecimal digits, which may be part of a job's secret.
std::string without_secrets(std::string_view text);

/// The beginning of `text` in quotes, printable and without secrets.
std::string quote(std::string_view text);

}  // namespace uvcoll::detail
