#include "launch/exec_rank.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <map>
#include <string_view>
#include <system_error>

#include "base/environment.hpp"
#include "base/signals_blocked.hpp"

namespace uvcoll::detail {
namespace {

std::vector<std::string> environment_for(const Ticket& ticket, const Attempt& attempt) {
  std::map<std::string_view, std::string> ours{
      {"RANK", std::to_string(ticket.rank)},
      {"LOCAL_RANK", std::to_string(ticket.rank)},
      {"WORLD_SIZE", std::to_string(attempt.world)},
      {"LOCAL_WORLD_SIZE", std::to_string(attempt.world)},
      {"UVCOLL_RESTART_COUNT", std::to_string(attempt.restart_count)},
      {handoff_variable, write_ticket(ticket)}};
  if (attempt.survives) ours.emplace("UVCOLL_SURVIVE", "1");
  if (!env_var("MASTER_ADDR")) ours["MASTER_ADDR"] = "127.0.0.1";
  if (!env_var("MASTER_PORT") && attempt.master_port) {
    ours["MASTER_PORT"] = std::to_string(*attempt.master_port);
  }
  std::vector<std::string> entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string_view entry = *inherited;
    if (!ours.contains(entry.substr(0, entry.find('=')))) entries.emplace_back(entry);
  }
  for (const auto& [name, value] : ours) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> null_terminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

/// The launcher's handlers would pass a rank's signals off as its own.
void drop_signal_handlers() noexcept {
  for (int signal = 1; signal != NSIG; ++signal) {
    struct sigaction action{};
    if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      (void)std::signal(signal, SIG_DFL);
    }
  }
}

}  // namespace

CannotExecute::CannotExecute(const std::string& program, int error_number)
    : Error(fmt::format("cannot run \"{}\": {}", program,
                        std::generic_category().message(error_number))),
      status_(error_number == ENOENT ? 127 : 126) {}

Process exec_rank(const std::vector<std::string>& command, const Ticket& ticket,
                  const Attempt& attempt, StandardStreams streams) {
  const std::vector<std::string> environment = environment_for(ticket, attempt);
  const std::vector<char*> arguments = null_terminated(command);
  const std::vector<char*> variables = null_terminated(environment);
  Pipe exec_error = Pipe::open(0);  // Closed by a successful exec; otherwise it carries `errno`.
  const pid_t parent = ::getpid();

  std::optional<SignalsBlocked> blocked(std::in_place);
  const int error_pipe = exec_error.write_end.get();
  const pid_t child = fork_keeping({streams.input, streams.output, streams.error, error_pipe});
  if (child < 0) throw_errno(fmt::format("fork rank {} of {}", ticket.rank, attempt.world));
  if (child == 0) {
    die_with_parent(parent);
    ::setpgid(0, 0);
    ::dup2(streams.input, STDIN_FILENO);
    ::dup2(streams.output, STDOUT_FILENO);
    ::dup2(streams.error, STDERR_FILENO);
    drop_signal_handlers();
    blocked.reset();
    ::execvpe(arguments[0], arguments.data(), variables.data());
    const int error_number = errno;
    ::_exit(::write(error_pipe, &error_number, sizeof(error_number)) < 0 ? 1 : 127);
  }

  Process process(child, true);
  exec_error.write_end = {};
  int error_number = 0;
  if (::read(exec_error.read_end.get(), &error_number, sizeof(error_number)) > 0) {
    throw CannotExecute(command[0], error_number);
  }
  return process;
}

}  // namespace uvcoll::detail
