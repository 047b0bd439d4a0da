#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>
#include <string>
#include <uvcoll/errors.hpp>
#include <vector>

#include "cli/command.hpp"

namespace uvcoll::cli {
namespace {

void add_flag(CLI::App& app, const Flag& flag) {
  CLI::Option* option = nullptr;
  if (flag.value.empty()) {
    option = app.add_flag_callback(flag.names, [&flag] { flag.set(flag.names, ""); }, flag.help);
  } else {
    const auto set = [&flag](const std::string& text) { flag.set(flag.names, text); };
    option = app.add_option_function<std::string>(flag.names, set, flag.help);
    option->type_name(flag.value);
  }
  // Each value is taken as it is read, so the last of two flags that disagree wins.
  option->required(flag.required)->take_last()->trigger_on_parse();
}

int run(int argc, char** argv) {
  CLI::App app("Collective communication between processes, on libuv.", "uvcoll");
  app.set_version_flag("--version", "uvcoll " UVCOLL_VERSION);
  app.require_subcommand(0, 1);

  const std::vector<Command> commands = all_commands();
  for (const Command& command : commands) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.summary);
    subcommand->prefix_command(command.take_rest != nullptr);
    for (const Flag& flag : command.flags) add_flag(*subcommand, flag);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + " (see --help)");
  }

  for (const Command& command : commands) {
    const CLI::App* subcommand = app.get_subcommand(command.name);
    if (!subcommand->parsed()) continue;
    if (command.take_rest) command.take_rest(subcommand->remaining());
    return command.run();
  }
  std::cerr << app.help();
  return usage_status;
}

}  // namespace
}  // namespace uvcoll::cli

int main(int argc, char** argv) {
  try {
    return uvcoll::cli::run(argc, argv);
  } catch (const uvcoll::UsageError& error) {
    std::cerr << "uvcoll: " << error.what() << '\n';
    return uvcoll::cli::usage_status;
  } catch (const std::exception& error) {
    std::cerr << "uvcoll: " << error.what() << '\n';
    return uvcoll::cli::failure_status;
  }
}
