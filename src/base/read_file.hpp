#pragma once

#include <string>

namespace uvcoll::detail {

/// The whole of a small file, such as one of /proc. Empty if it cannot be read.
std::string read_file(const std::string& path);

}  // namespace uvcoll::detail
