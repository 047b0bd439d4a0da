#include <fcntl.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>
#include <sstream>
#include <uvcoll/errors.hpp>

#include "base/descriptor.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"

namespace uvcoll::cli {
namespace {

using Words = std::vector<std::string>;

constexpr int failure_status = 1;
constexpr int usage_status = 2;
constexpr int broken_pipe_status = 128 + SIGPIPE;

void add_flag(CLI::App& app, const Flag& flag) {
  CLI::Option* option = nullptr;
  if (flag.value.empty()) {
    option = app.add_flag_callback(flag.names, [&flag] { flag.set(flag.names, ""); }, flag.help);
  } else {
    const auto set = [&flag](const std::string& text) { flag.set(flag.names, text); };
    option = app.add_option_function<std::string>(flag.names, set, flag.help);
    option->type_name(flag.value);
  }
  if (flag.help.empty()) option->group("");
  // Each value is taken as it is read, so the last of two flags that disagree wins.
  option->required(flag.required)->take_last()->trigger_on_parse();
}

/// Does what CLI11 cannot: it would take an unknown flag's value for a positional argument, read
/// mpirun's -np as "-n p", and look for flags among a launched program's arguments.
void screen_arguments(const Command& command, const CLI::App& parser, Words& words) {
  for (std::size_t at = 1; at < words.size(); ++at) {
    std::string& word = words[at];
    if (word == "--" || word.size() < 2 || !word.starts_with('-')) {
      if (command.program == nullptr) continue;
      const auto first = words.begin() + static_cast<std::ptrdiff_t>(at);
      command.program->assign(word == "--" ? first + 1 : first, words.end());
      words.erase(first, words.end());
      return;
    }
    const std::string typed = word.substr(0, word.find('='));
    if (typed == "-np" || typed == "--np") word.replace(0, typed.size(), "--ranks");
    const std::string name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    const CLI::Option* option = parser.get_option_no_throw(name);
    if (option == nullptr) {
      throw UsageError(
          fmt::format("{0}: unknown flag {1} (see `uvcoll help {0}`)", command.name, typed));
    }
    if (option == parser.get_help_ptr()) {
      words = {command.name, name};
    } else if (word == name && option->get_items_expected_max() != 0) {
      if (++at == words.size()) throw UsageError(typed + " needs a value");
    }
  }
}

/// Or the next descriptors to be opened would be taken for them.
void fill_closed_streams(bool needs_output) {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) >= 0) continue;
    if (fd == STDOUT_FILENO && needs_output) throw OutputError(errno);
    if (::open("/dev/null", O_RDWR) < 0) detail::throw_errno("open /dev/null");
  }
}

int run(Words words) {
  CLI::App app("Collective communication between processes, on libuv.", "uvcoll");
  app.set_version_flag("--version", "uvcoll " UVCOLL_VERSION);
  app.require_subcommand(0, 1);
  const std::vector commands{run_command(), check_command(), bench_command(), deadlock_command()};
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    for (const Flag& flag : command.flags) add_flag(*parser, flag);
  }

  if (!words.empty() && words.front() == "help") {
    std::erase(words, "help");
    words.emplace_back("--help");
  }
  const std::string first = words.empty() ? "" : words.front();
  const auto command = std::ranges::find(commands, first, &Command::name);
  if (command != commands.end()) {
    screen_arguments(*command, *app.get_subcommand(first), words);
  } else if (!first.empty() && app.get_option_no_throw(first) == nullptr) {
    throw UsageError(fmt::format(
        "\"{}\" is not a command; begin with run, check, bench, deadlock or help", first));
  }

  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(text.str());
    return 0;
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + " (see --help)");
  }
  if (command == commands.end()) {
    std::cerr << app.help();
    return usage_status;
  }
  fill_closed_streams(command->program == nullptr);
  return command->run();
}

}  // namespace
}  // namespace uvcoll::cli

int main(int argc, char** argv) {
  using namespace uvcoll::cli;
  try {
    return run({argv + 1, argv + argc});
  } catch (const OutputError& error) {
    if (error.code() == std::errc::broken_pipe) return broken_pipe_status;
    print_error(error.what());
    return failure_status;
  } catch (const uvcoll::UsageError& error) {
    print_error(error.what());
    return usage_status;
  } catch (const std::exception& error) {
    print_error(error.what());
    return failure_status;
  }
}
