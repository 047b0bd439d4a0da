#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstddef>
#include <string_view>
#include <uvcoll/errors.hpp>

#include "cli/text.hpp"

namespace uvcoll::cli {

/// Refuses arrays that the host cannot hold, before the kernel kills something to make room.
inline void require_memory(std::string_view flag, std::size_t array_bytes, int ranks) {
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (array_bytes <= memory / 2 / static_cast<std::size_t>(ranks)) return;
  throw UsageError(fmt::format(
      "{}: an input and an output of {} on each of {} ranks need more than this host's {} MiB of "
      "memory",
      flag, format_bytes(array_bytes), ranks, memory >> 20U));
}

}  // namespace uvcoll::cli
