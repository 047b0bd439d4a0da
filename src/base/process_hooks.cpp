#include "base/process_hooks.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <optional>
#include <span>
#include <thread>

#include "base/call_stack.hpp"
#include "base/clock.hpp"
#include "base/fair_mutex.hpp"

namespace uvcoll::detail {

/// Its address stands for the program or shared object that holds this code.
[[gnu::visibility("hidden")]] extern std::byte this_object asm("__dso_handle");

namespace {

/// Why the loader is destroying the statics of the object that holds this code.
enum class Finalizing : std::uint8_t { no, for_exit, for_dlclose };

struct ProcessState {
  FairMutex mutex;
  bool locked_for_fork = false;
  ForkHook* first_hook = nullptr;
  std::bitset<std::size_t{1} << 20U> close_on_fork;  // As many as Linux lets a process open.
  std::size_t descriptors_end = 0;
  std::span<const int> kept;
  std::atomic<unsigned> forks = 0;
  std::atomic<bool> has_exit_hook = false;
  int exit_hooks_left = 16;  // Or a thread that goes on connecting would keep `exit` from ending.
  bool has_log_hook = false;
  std::atomic<Finalizing> finalizing = Finalizing::no;
  std::atomic<std::uintptr_t> exiting_thread = 0;
  std::atomic<Clock::time_point> exit_began{};
};

struct OwnedByProcess {
  std::vector<std::shared_ptr<RunningJob>> jobs;
  std::shared_ptr<const LogHandler> log_handler;
};

constinit ProcessState process_state;
thread_local constinit std::optional<sigset_t> mask_of_children;
thread_local bool (*yields_to_exit)() = nullptr;

/// Needs the lock. Never destroyed, since statics may use the library after our exit hook has run.
OwnedByProcess& owned() {
  alignas(OwnedByProcess) static std::array<std::byte, sizeof(OwnedByProcess)> room;
  static OwnedByProcess& state = *new (room.data()) OwnedByProcess;
  return state;
}

void before_fork() {
  if (process_state.mutex.held_here()) return;
  process_state.mutex.lock();
  process_state.locked_for_fork = true;
}

void after_fork() {
  if (std::exchange(process_state.locked_for_fork, false)) process_state.mutex.unlock();
}

void in_forked_child() {
  ++process_state.forks;
  process_state.exiting_thread = 0;
  ForkHook::run_all();
  for (const int fd : std::exchange(process_state.kept, {})) set_close_on_fork(fd, false);
  for (std::size_t fd = 0; fd != process_state.descriptors_end; ++fd) {
    if (!process_state.close_on_fork[fd]) continue;
    process_state.close_on_fork[fd] = false;
    ::close(static_cast<int>(fd));
  }
  if (!owned().jobs.empty()) leak(std::exchange(owned().jobs, {}));
  after_fork();
  if (const auto mask = std::exchange(mask_of_children, std::nullopt)) {
    ::pthread_sigmask(SIG_SETMASK, &*mask, nullptr);
  }
}

/// Before any static can use the library. On first use, another thread might be inside `fork`.
[[gnu::constructor(101)]] void install_fork_hooks() {
  ::pthread_atfork(before_fork, after_fork, in_forked_child);
}

/// The loader calls this before it destroys a shared object's statics, from where the stack cannot
/// be read. It does that at exit too, for those that are older than `main`.
[[gnu::destructor]] void note_finalizing() {
  const bool exiting = exit_is_running() && !dlclose_is_running();
  process_state.finalizing = exiting ? Finalizing::for_exit : Finalizing::for_dlclose;
}

/// As `atexit`, which ThreadSanitizer replaces with one that knows nothing of shared objects.
void at_exit_or_unloading(void (*hook)(void*)) {
  (void)abi::__cxa_atexit(hook, nullptr, &this_object);
}

void end_jobs(void* /*unused*/) {
  process_state.has_exit_hook = false;  // A static's destructor may start another job.
  if (process_state.finalizing == Finalizing::no) {
    // Only `on_exit` tells the status, but unloading would not remove its handler. One that is
    // added now runs next.
    (void)::on_exit([](int status, void*) { leave_running_jobs({status == 0}); }, nullptr);
    return;
  }
  if (process_state.finalizing == Finalizing::for_exit) {
    leave_running_jobs({});  // Here the status would come only after every destructor.
    return;
  }
  leave_running_jobs({.unloading = true});
  std::vector<std::shared_ptr<RunningJob>> jobs;  // Destroyed with no lock.
  const ForkLock lock;
  jobs.swap(owned().jobs);
}

/// Installed with the first handler, so that unloading drops it before the statics that it may use.
void end_log_handler(void* /*unused*/) {
  if (process_state.finalizing == Finalizing::for_dlclose) exchange_log_handler(nullptr);
}

/// Copies no list, since `exit` may have interrupted `malloc`. Going backwards, it misses no job
/// even if others are removed meanwhile.
template <class Action>
void for_each_job(const Action& action) {
  for (std::size_t index = SIZE_MAX;; --index) {
    std::shared_ptr<RunningJob> job;
    {
      const ForkLock lock;
      index = std::min(index, owned().jobs.size());
      if (index == 0) return;
      job = owned().jobs[index - 1];
    }
    action(*job);
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): this mutex is never sealed, nor taken twice.
ForkLock::ForkLock() noexcept : outermost_(!process_state.mutex.held_here()) {
  if (outermost_) process_state.mutex.lock();
}

ForkLock::~ForkLock() {
  if (outermost_) process_state.mutex.unlock();
}

ForkHook::ForkHook(std::function<void()> action) : action_(std::move(action)) {
  const ForkLock lock;
  next_ = std::exchange(process_state.first_hook, this);
  if (next_ != nullptr) next_->previous_ = this;
}

ForkHook::~ForkHook() {
  const ForkLock lock;
  (previous_ != nullptr ? previous_->next_ : process_state.first_hook) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

void ForkHook::run_all() noexcept {
  // A hook on the stack of a thread that the child lacks must not stay in the list.
  for (ForkHook* hook = std::exchange(process_state.first_hook, nullptr); hook != nullptr;) {
    hook->action_();
    hook->previous_ = hook;
    hook = std::exchange(hook->next_, hook);
  }
}

void set_close_on_fork(int fd, bool closes) noexcept {
  const auto number = static_cast<std::size_t>(fd);
  if (number >= process_state.close_on_fork.size()) return;
  const ForkLock lock;
  process_state.close_on_fork[number] = closes;
  process_state.descriptors_end = std::max(process_state.descriptors_end, number + 1);
}

pid_t fork_keeping(std::initializer_list<int> kept) {
  const ForkLock lock;
  process_state.kept = kept;
  const pid_t child = ::fork();
  process_state.kept = {};
  return child;
}

void set_signal_mask_of_children(const sigset_t& mask) noexcept { mask_of_children = mask; }

sigset_t signal_mask_of_children() noexcept {
  sigset_t own{};
  ::pthread_sigmask(SIG_BLOCK, nullptr, &own);
  return mask_of_children.value_or(own);
}

unsigned fork_count() noexcept { return process_state.forks.load(std::memory_order_relaxed); }

void* room_for_leak(std::size_t bytes) {
  static constinit std::array<std::max_align_t, 512> room{};
  static constinit std::atomic<std::size_t> used = 0;
  const std::size_t count = (bytes + sizeof(room[0]) - 1) / sizeof(room[0]);
  const std::size_t first = used.fetch_add(count);
  return first + count <= room.size() ? &room[first] : ::operator new(bytes);
}

void add_running_job(std::shared_ptr<RunningJob> job) {
  const ForkLock lock;
  // No sooner, so that it runs before the destructors of all statics that are older than the job.
  if (!process_state.has_exit_hook && process_state.exit_hooks_left != 0) {
    --process_state.exit_hooks_left;
    process_state.has_exit_hook = true;  // First, since another thread may run it at once.
    at_exit_or_unloading(end_jobs);
  }
  owned().jobs.push_back(std::move(job));
}

void remove_running_job(const RunningJob& job) {
  const ForkLock lock;
  std::erase_if(owned().jobs, [&](const auto& listed) { return listed.get() == &job; });
}

std::vector<std::shared_ptr<RunningJob>> running_jobs() {
  const ForkLock lock;
  return owned().jobs;
}

bool any_job_is_driven_by_callers() {
  const ForkLock lock;
  return std::ranges::any_of(owned().jobs, &RunningJob::is_driven_by_callers);
}

void leave_running_jobs(Ending ending) noexcept {
  bool closing = false;
  for_each_job([&](RunningJob& job) { closing = job.leave(ending) || closing; });
  // In turn, since a peer may need the last calls of one job before it closes another.
  while (std::exchange(closing, false)) {
    for_each_job([&](RunningJob& job) { closing = job.advance_close() || closing; });
  }
  for_each_job([&](RunningJob& job) { job.await_end(ending); });
}

void stay_loaded() {
  Dl_info self{};
  if (::dladdr(reinterpret_cast<void*>(&before_fork), &self) == 0) return;
  ::dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void at_process_exit(std::function<void()> action) {
  struct Handler {
    std::function<void()> action;
    pid_t process;
  };
  const auto run = [](int /*status*/, void* argument) {
    const std::unique_ptr<Handler> handler(static_cast<Handler*>(argument));
    if (handler->process == ::getpid()) handler->action();
  };
  stay_loaded();
  (void)::on_exit(run, std::make_unique<Handler>(Handler{std::move(action), ::getpid()}).release());
}

void note_exit() noexcept {
  process_state.exit_began = Clock::now();
  process_state.exiting_thread = this_thread_id();
}

void yield_to_exit() noexcept {
  const std::uintptr_t exiting = process_state.exiting_thread;
  if (exiting == 0 || exiting == this_thread_id()) return;
  if (yields_to_exit != nullptr && !yields_to_exit()) return;
  std::this_thread::sleep_until(process_state.exit_began.load() + std::chrono::seconds(1));
}

void yield_to_exit_only_if(bool (*runs_applications_code)()) noexcept {
  yields_to_exit = runs_applications_code;
}

std::shared_ptr<const LogHandler> log_handler() {
  const ForkLock lock;
  return owned().log_handler;
}

std::shared_ptr<const LogHandler> exchange_log_handler(std::shared_ptr<const LogHandler> handler) {
  const ForkLock lock;
  if (!std::exchange(process_state.has_log_hook, true)) at_exit_or_unloading(end_log_handler);
  return std::exchange(owned().log_handler, std::move(handler));
}

}  // namespace uvcoll::detail
