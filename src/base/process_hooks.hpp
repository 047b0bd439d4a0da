#pragma once

// All that the library keeps for the process, and not for a job. `fork`, `exit` and `dlclose`
// happen to a process, so it needs a list of what they affect; and `set_log_handler` names no job.
// Only a launcher's one connection to each process is kept elsewhere, with the code that speaks on
// it.
//
// The hooks are those that the C library removes when it unloads the object that holds them. There
// is no thread-local with a destructor anywhere in the library, which would keep it loaded.

#include <sys/types.h>

#include <atomic>
#include <csignal>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <new>
#include <string_view>
#include <utility>
#include <uvcoll/log.hpp>
#include <vector>

namespace uvcoll::detail {

// Fork.

/// Holds back `fork` on other threads, and guards all that is in this file. It may be nested.
///
/// Hold it around a function's static that is made on first use, or a child may wait for that for
/// ever.
class ForkLock {
 public:
  ForkLock() noexcept;
  ForkLock(const ForkLock&) = delete;
  ForkLock& operator=(const ForkLock&) = delete;
  ~ForkLock();

 private:
  bool outermost_;
};

/// Runs `action` in every forked child, for as long as this lives.
class ForkHook {
 public:
  explicit ForkHook(std::function<void()> action);
  ForkHook(const ForkHook&) = delete;
  ForkHook& operator=(const ForkHook&) = delete;
  ~ForkHook();

  static void run_all() noexcept;

 private:
  std::function<void()> action_;
  ForkHook* previous_ = nullptr;
  ForkHook* next_ = nullptr;
};

/// Whether forked children are to close `fd`. Close-on-exec does nothing for those that never exec.
void set_close_on_fork(int fd, bool closes) noexcept;
/// Forks a child in which these descriptors stay open. It must adopt them again by their numbers.
pid_t fork_keeping(std::initializer_list<int> kept);
/// For the children that this thread forks, which should not inherit what it blocks.
void set_signal_mask_of_children(const sigset_t& mask) noexcept;
/// That, or else this thread's own.
sigset_t signal_mask_of_children() noexcept;
/// How many forks lie behind this process. What was made under a lower count is inherited.
unsigned fork_count() noexcept;

/// The first few kilobytes are static, since an `exit` may have interrupted `malloc`.
void* room_for_leak(std::size_t bytes);

/// Never destroys `value`, which may be half changed. Leak checkers can still reach it.
template <class T>
void leak(T value) {
  struct Leaked {
    T value;
    Leaked* next;
  };
  static_assert(alignof(Leaked) <= alignof(std::max_align_t));
  static constinit std::atomic<Leaked*> first = nullptr;
  auto* leaked = new (room_for_leak(sizeof(Leaked))) Leaked{std::move(value), nullptr};
  leaked->next = first.exchange(leaked);
}

// Exit, and unloading.

struct Ending {
  bool success = true;
  bool unloading = false;  // The process goes on, but none of the library's code may.
};

/// A job that may still have a thread or connections.
class RunningJob {
 public:
  /// Leaves without waiting for anyone. True if it lets a close go on instead.
  virtual bool leave(Ending ending) noexcept = 0;
  /// Advances that close for a moment. True if it is still under way.
  virtual bool advance_close() noexcept = 0;
  /// Called once every job has had its `leave`, so that none holds up another's peers.
  virtual void await_end(Ending ending) noexcept = 0;
  /// Whether it was made with neither a thread nor a loop. It needs no lock.
  [[nodiscard]] virtual bool is_driven_by_callers() const noexcept = 0;

 protected:
  ~RunningJob() = default;
};

void add_running_job(std::shared_ptr<RunningJob> job);
void remove_running_job(const RunningJob& job);
std::vector<std::shared_ptr<RunningJob>> running_jobs();
bool any_job_is_driven_by_callers();
/// What `exit` and `dlclose` do, for a process that is about to call `_exit`.
void leave_running_jobs(Ending ending) noexcept;

/// Keeps the plugin that holds this code, if one does, from being unloaded.
void stay_loaded();
/// Runs `action` when this process exits, and not a child that it forks. It must stay loaded.
void at_process_exit(std::function<void()> action);

/// Notes that this thread is ending the process, and failing other threads' calls.
void note_exit() noexcept;
/// On any other thread, gives that exit a second to finish, which an uncaught error would turn into
/// a crash. A process that lasts longer is probably waiting for this thread.
void yield_to_exit() noexcept;
/// For the library's thread, which the exit waits for, and whose own code catches those errors.
void yield_to_exit_only_if(bool (*runs_applications_code)()) noexcept;

// Logging.

using LogHandler = std::function<void(uvcoll::LogLevel, std::string_view)>;

std::shared_ptr<const LogHandler> log_handler();
std::shared_ptr<const LogHandler> exchange_log_handler(std::shared_ptr<const LogHandler> handler);

}  // namespace uvcoll::detail
