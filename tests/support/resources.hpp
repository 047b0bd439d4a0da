#pragma once

// What a process holds, to show that a job gives it all back.

#include <sys/stat.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace support {

/// How many descriptors lead to something whose name has `part` in it.
inline int count_descriptors(const std::string& part = "") {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    if (read_symlink(entry, gone).string().find(part) != std::string::npos) ++count;
  }
  return count;
}

inline int count_shared_mappings() {
  int count = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:uvcoll") != std::string::npos) ++count;
  }
  return count;
}

/// The pages that the job's files in memory have, all ranks' together.
inline std::size_t shared_file_bytes() {
  std::size_t bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    struct stat file{};
    if (read_symlink(entry, gone).string().find("memfd:uvcoll") != std::string::npos &&
        ::stat(entry.path().c_str(), &file) == 0) {
      bytes += static_cast<std::size_t>(file.st_blocks) * 512;
    }
  }
  return bytes;
}

/// Only the library's, since a sanitizer has threads of its own.
inline bool has_loop_thread() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    if (name == "uvcoll loop") return true;
  }
  return false;
}

/// A thread that has been joined is still listed for a moment.
inline bool loop_threads_end() {
  for (int tries = 0; tries != 20'000 && has_loop_thread(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return !has_loop_thread();
}

}  // namespace support
