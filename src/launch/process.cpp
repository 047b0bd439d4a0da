#include "launch/process.hpp"

#include <fmt/format.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <utility>

#include "base/fields.hpp"
#include "base/processes.hpp"

namespace uvcoll::detail {
namespace {

struct NamedSignal {
  int number;
  std::string_view name;
};

// glibc has these names only from 2.32 on.
constexpr auto named_signals = std::to_array<NamedSignal>({
    {SIGHUP, "HUP"},   {SIGINT, "INT"},       {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},
    {SIGTRAP, "TRAP"}, {SIGABRT, "ABRT"},     {SIGBUS, "BUS"},   {SIGFPE, "FPE"},
    {SIGKILL, "KILL"}, {SIGUSR1, "USR1"},     {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"},
    {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"},     {SIGTERM, "TERM"}, {SIGSTKFLT, "STKFLT"},
    {SIGCHLD, "CHLD"}, {SIGCONT, "CONT"},     {SIGSTOP, "STOP"}, {SIGTSTP, "TSTP"},
    {SIGTTIN, "TTIN"}, {SIGTTOU, "TTOU"},     {SIGURG, "URG"},   {SIGXCPU, "XCPU"},
    {SIGXFSZ, "XFSZ"}, {SIGVTALRM, "VTALRM"}, {SIGPROF, "PROF"}, {SIGWINCH, "WINCH"},
    {SIGPOLL, "POLL"}, {SIGPWR, "PWR"},       {SIGSYS, "SYS"},
});

}  // namespace

std::string describe_signal(int signal) {
  for (const auto& [number, name] : named_signals) {
    if (number == signal) return fmt::format("signal {} (SIG{})", signal, name);
  }
  return fmt::format("signal {}", signal);
}

std::optional<int> signal_named(std::string_view name) {
  const auto is_named = [typed = std::string(name)](std::string_view known) {
    return ::strcasecmp(typed.c_str(), std::string(known).c_str()) == 0 ||
           ::strcasecmp(typed.c_str(), fmt::format("SIG{}", known).c_str()) == 0;
  };
  for (const auto& [number, known] : named_signals) {
    if (is_named(known)) return number;
  }
  for (int step = 0; step <= SIGRTMAX - SIGRTMIN; ++step) {
    if (is_named(step == 0 ? "RTMIN" : fmt::format("RTMIN+{}", step))) return SIGRTMIN + step;
    if (is_named(step == 0 ? "RTMAX" : fmt::format("RTMAX-{}", step))) return SIGRTMAX - step;
  }
  const int number = number_in<int>(name).value_or(0);
  const bool exists =
      (number > 0 && number <= SIGSYS) || (number >= SIGRTMIN && number <= SIGRTMAX);
  return exists ? std::optional(number) : std::nullopt;
}

std::string Exit::describe() const {
  if (unknown) return "ended (with SIGCHLD ignored or handled, its status is lost)";
  if (signal != 0) return "was killed by " + describe_signal(signal);
  return fmt::format("exited with status {}", code);
}

Process::Process(pid_t pid, bool leads_group) : pid_(pid), leads_group_(leads_group) {
  if (Descriptor pidfd = Descriptor::open(::syscall, pidfd_open_call, pid, 0)) {
    pidfd_ = share(std::move(pidfd));
  }
}

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)),
      leads_group_(other.leads_group_),
      pidfd_(std::move(other.pidfd_)) {}

Process& Process::operator=(Process&& other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(leads_group_, other.leads_group_);
  std::swap(pidfd_, other.pidfd_);
  return *this;
}

Process::~Process() {
  if (!running()) return;
  signal(SIGKILL);
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<Exit> Process::reap() {
  int status = 0;
  const pid_t reaped = ::waitpid(pid_, &status, WNOHANG);
  if (reaped == 0) return std::nullopt;
  pid_ = 0;
  pidfd_.reset();
  if (reaped < 0) return Exit{.unknown = true};
  return WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{.code = WEXITSTATUS(status)};
}

void Process::signal(int number) const noexcept {
  if (!running() || (leads_group_ && ::kill(-pid_, number) == 0 && number != SIGKILL)) return;
  // If the application has reaped it, its number may be another's by now; a pidfd never is.
  const bool sent =
      pidfd_ &&
      (::syscall(pidfd_send_signal_call, pidfd_->get(), number, nullptr, 0) == 0 || errno == ESRCH);
  if (!sent) ::kill(pid_, number);
}

bool Process::signal_if_handled(int number, pid_t member) const {
  if (!running()) return false;
  const pid_t target = member != 0 && ::getpgid(member) == pid_ ? member : pid_;
  return has_handler_for(target, number) && ::kill(target, number) == 0;
}

void die_with_parent(pid_t parent) noexcept {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
}

}  // namespace uvcoll::detail
