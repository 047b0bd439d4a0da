#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace uvcoll::detail {

// Kernel headers before 5.3 lack these numbers, which x86-64, Arm, POWER and RISC-V share.
inline constexpr long pidfd_send_signal_call = 424;
inline constexpr long pidfd_open_call = 434;

/// How a process ended.
struct Exit {
  [[nodiscard]] bool clean() const noexcept { return code == 0 && signal == 0; }
  /// As a shell reports it.
  [[nodiscard]] int shell_status() const noexcept { return signal != 0 ? 128 + signal : code; }
  /// "exited with status 3", "was killed by signal 9 (SIGKILL)".
  [[nodiscard]] std::string describe() const;

  int code = 0;
  int signal = 0;
  bool unknown = false;  // The application ignores SIGCHLD, or reaped the process itself.
};

/// "signal 9 (SIGKILL)".
std::string describe_signal(int signal);
/// "USR1", "sigusr1" or "10".
std::optional<int> signal_named(std::string_view name);

/// A child process, which is killed and reaped if it is still there when this goes.
class Process {
 public:
  /// `leads_group` makes signals go to its whole process group.
  Process(pid_t pid, bool leads_group);
  Process(Process&& other) noexcept;
  Process& operator=(Process&& other) noexcept;
  ~Process();

  /// Readable once the process has ended, so no SIGCHLD handler is needed. Null on systems that
  /// refuse pidfds, where `reap` must be polled instead.
  [[nodiscard]] const SharedDescriptor& descriptor() const noexcept { return pidfd_; }

  [[nodiscard]] bool running() const noexcept { return pid_ != 0; }
  std::optional<Exit> reap();
  void signal(int number) const noexcept;
  /// Signals just `member` of its group, or this process if there is none, and only if that has a
  /// handler for it. So a script around a program, and the program's workers, outlive it.
  [[nodiscard]] bool signal_if_handled(int number, pid_t member = 0) const;

 private:
  pid_t pid_;
  bool leads_group_;
  SharedDescriptor pidfd_;
};

/// For a child just after `fork`: die with `parent`, even if it is already dead.
void die_with_parent(pid_t parent) noexcept;

}  // namespace uvcoll::detail
