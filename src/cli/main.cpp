#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <iostream>
#include <span>
#include <string>
#include <utility>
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

/// How many of `words` are for us, and those that a subcommand passes on. The parser never sees
/// these, so it cannot take one for a flag or a subcommand.
std::pair<std::size_t, std::vector<std::string>> split_off_rest(
    const std::vector<Command>& commands, std::span<char*> words) {
  const auto command =
      std::ranges::find(commands, words.size() > 1 ? words[1] : "", &Command::name);
  if (command == commands.end() || !command->take_rest) return {words.size(), {}};
  const auto takes_value = [&](const std::string& word) {
    return std::ranges::any_of(command->flags, [&](const Flag& flag) {
      return !flag.value.empty() &&
             ("," + flag.names + ",").find("," + word + ",") != std::string::npos;
    });
  };
  for (std::size_t at = 2; at < words.size(); at += takes_value(words[at]) ? 2U : 1U) {
    const std::string_view word = words[at];
    if (word != "--" && word.starts_with('-')) continue;
    const auto rest = words.subspan(word == "--" ? at + 1 : at);
    return {at, {rest.begin(), rest.end()}};
  }
  return {words.size(), {}};
}

int run(int argc, char** argv) {
  CLI::App app("Collective communication between processes, on libuv.", "uvcoll");
  app.set_version_flag("--version", "uvcoll " UVCOLL_VERSION);
  app.require_subcommand(0, 1);

  const std::vector<Command> commands = all_commands();
  for (const Command& command : commands) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.summary);
    for (const Flag& flag : command.flags) add_flag(*subcommand, flag);
  }

  const std::span<char*> words(argv, static_cast<std::size_t>(argc));
  const auto [own_words, rest] = split_off_rest(commands, words);
  try {
    app.parse(static_cast<int>(own_words), argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + " (see --help)");
  }

  for (const Command& command : commands) {
    const CLI::App* subcommand = app.get_subcommand(command.name);
    if (!subcommand->parsed()) continue;
    if (command.take_rest) command.take_rest(rest);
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
