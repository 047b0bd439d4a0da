#pragma once

// Reads the values of flags that the library's own settings do not have.

#include <limits>
#include <string_view>
#include <uvcoll/types.hpp>
#include <vector>

#include "cli/collective.hpp"

namespace uvcoll::cli {

int parse_integer(std::string_view flag, std::string_view text, int least,
                  int most = std::numeric_limits<int>::max());

/// One type, by our name or nccl-tests', or "all".
std::vector<DType> parse_types(std::string_view flag, std::string_view text);

/// One op, by our name or nccl-tests', or "all".
std::vector<Op> parse_ops(std::string_view flag, std::string_view text);

Collective parse_collective(std::string_view flag, std::string_view text);

}  // namespace uvcoll::cli
