#pragma once

#include <string>

#include "base/descriptor.hpp"

namespace uvcoll::detail {

/// Keeps other processes, on any host, out of a file for a moment. It waits for its turn.
///
/// Where the file system has no locks, as on Lustre by default, a symbolic link at `path`.lock
/// stands in for one. It names its holder, so that one who has died can be put out.
class FileLock {
 public:
  FileLock(const Descriptor& file, const std::string& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// False if neither way works here.
  explicit operator bool() const noexcept { return held_; }

 private:
  int fd_;
  std::string link_;  // Empty while `flock` serves.
  std::string holder_;
  bool held_ = false;
};

}  // namespace uvcoll::detail
