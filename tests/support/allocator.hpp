#pragma once

// A program that links allocator.cpp can watch `malloc` and `free`, and so `new` and `delete`.

#include <cstddef>
#include <cstdint>

namespace support {

enum class AllocatorUse : std::uint8_t { allocate, free };

/// From now on `hook` runs inside each use, on the thread that makes it.
void watch_allocator(void (*hook)(AllocatorUse));

std::size_t allocated_bytes();

}  // namespace support
