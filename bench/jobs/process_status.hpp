#pragma once

#include <malloc.h>

#include <cstddef>
#include <fstream>
#include <stdexcept>
#include <string>

namespace jobs {

/// One of the sizes in /proc/self/status, such as "VmHWM".
inline std::size_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ':')) return std::stoull(line.substr(field.size() + 1)) * 1024;
  }
  throw std::runtime_error("/proc/self/status has no " + field);
}

/// What is allocated and not yet freed. Unlike resident memory, it leaves out malloc's reserve.
inline std::size_t heap_bytes() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = ::mallinfo2();
#else
  const auto heap = ::mallinfo();  // NOLINT(concurrency-mt-unsafe): only malloc's set-up is.
#endif
  return static_cast<std::size_t>(heap.uordblks) + static_cast<std::size_t>(heap.hblkhd);
}

}  // namespace jobs
