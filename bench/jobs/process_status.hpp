#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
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

inline std::ptrdiff_t entries_in(const std::filesystem::path& directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

inline std::ptrdiff_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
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
