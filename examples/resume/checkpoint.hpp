// A checkpoint file that a crash cannot leave half written, and whose damage is noticed.

#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <system_error>

namespace examples {

/// Nothing here depends on the number of ranks, so any number can take over.
struct Checkpoint {
  std::uint64_t steps = 0;
  std::uint64_t primes = 0;
};

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] inline void throw_file_error(const char* action, const std::string& path) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), action + (" " + path));
}

/// One line: the fields, and their FNV-1a hash.
inline std::string to_line(const Checkpoint& state) {
  const std::string fields = std::to_string(state.steps) + " " + std::to_string(state.primes);
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : fields) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fields + " " + std::to_string(hash) + "\n";
}

/// A fresh start if there is no such file.
inline Checkpoint load_checkpoint(const std::string& path) {
  const File file(std::fopen(path.c_str(), "r"));
  if (!file && errno == ENOENT) return {};
  if (!file) throw_file_error("cannot read", path);
  std::string line(128, '\0');  // Longer than any checkpoint.
  line.resize(std::fread(line.data(), 1, line.size(), file.get()));
  if (std::ferror(file.get()) != 0) throw_file_error("cannot read", path);

  Checkpoint state;
  std::istringstream(line) >> state.steps >> state.primes;
  if (line != to_line(state)) {
    throw std::runtime_error(path + " is damaged or is not a checkpoint; remove it to start again");
  }
  return state;
}

/// The new file takes the old one's name only once it is whole and on the disk.
inline void save_checkpoint(const std::string& path, const Checkpoint& state) {
  const std::string draft = path + ".partial";
  const File file(std::fopen(draft.c_str(), "w"));
  if (!file || std::fputs(to_line(state).c_str(), file.get()) < 0 || std::fflush(file.get()) != 0 ||
      fsync(fileno(file.get())) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) {
    throw_file_error("cannot write", path);
  }
}

}  // namespace examples
