#pragma once

// Names for the addresses and types in what a spawned rank threw.

#include <cstdint>
#include <span>
#include <string>

namespace uvcoll::detail {

/// A line for each frame: its function, and with debug information its file and line.
std::string describe(std::span<const std::uintptr_t> trace);

std::string demangle(const char* name);

}  // namespace uvcoll::detail
