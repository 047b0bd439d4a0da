#include "base/file_lock.hpp"

#include <fmt/format.h>
#include <sys/file.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <sstream>
#include <thread>
#include <utility>

#include "base/clock.hpp"
#include "base/environment.hpp"

namespace uvcoll::detail {

namespace {

/// A holder that cannot be seen to have died is taken for dead after this long.
constexpr std::chrono::seconds longest_hold{5};
constexpr std::chrono::microseconds retry_every{200};

/// Empty if there is no such link.
std::string holder_of(const std::string& link) {
  std::error_code none;
  return std::filesystem::read_symlink(link, none);
}

bool has_died_here(const std::string& holder) {
  std::string host;
  pid_t process = 0;
  std::istringstream(holder) >> process >> host;
  return host == host_name() && process > 0 && ::kill(process, 0) != 0 && errno == ESRCH;
}

/// Several may find the same holder dead, and a slow one must not remove the next holder's link.
/// So the removal is itself done under a lock.
bool take_link(const std::string& link, const std::string& self, bool guards_removal = true) {
  std::string seen;
  Clock::time_point seen_since = Clock::now();
  while (::symlink(self.c_str(), link.c_str()) != 0) {
    if (errno != EEXIST) return false;
    std::error_code error;
    const std::string holder = std::filesystem::read_symlink(link, error);
    if (error == std::errc::no_such_file_or_directory) continue;
    if (error) return false;
    if (std::exchange(seen, holder) != holder) seen_since = Clock::now();
    if (!has_died_here(holder) && Clock::now() - seen_since < longest_hold) {
      std::this_thread::sleep_for(retry_every);
      continue;
    }
    const std::string guard = link + ".stale";
    if (guards_removal && !take_link(guard, self, false)) return false;
    const bool stuck = holder_of(link) == holder && ::unlink(link.c_str()) != 0 && errno != ENOENT;
    if (guards_removal) ::unlink(guard.c_str());
    if (stuck) return false;
  }
  return true;
}

}  // namespace

FileLock::FileLock(const Descriptor& file, const std::string& path) : fd_(file.get()) {
  do {
    held_ = ::flock(fd_, LOCK_EX) == 0;
  } while (!held_ && errno == EINTR);
  if (held_) return;
  link_ = path + ".lock";
  // The time tells one hold from the same process's next.
  holder_ =
      fmt::format("{} {} {}", ::getpid(), host_name(), Clock::now().time_since_epoch().count());
  held_ = take_link(link_, holder_);
}

FileLock::~FileLock() {
  if (link_.empty()) {
    ::flock(fd_, LOCK_UN);
  } else if (holder_of(link_) == holder_) {
    ::unlink(link_.c_str());
  }
}

}  // namespace uvcoll::detail
