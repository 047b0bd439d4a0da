#pragma once

// A program that links allocator.cpp can watch `malloc` and `free`, and so `new` and `delete`.

#include <cstddef>
#include <cstdint>

namespace support {

enum class AllocatorUse : std::uint8_t { allocate, free };

using AllocatorHook = void (*)(AllocatorUse use, void* memory);

/// From now on `hook` runs inside each use, on the thread that makes it, while `memory` is valid.
void watch_allocator(AllocatorHook hook);

std::size_t allocated_bytes();

}  // namespace support
