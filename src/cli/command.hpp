#pragma once

// Subcommands describe themselves as data, so that only main.cpp compiles CLI11.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace uvcoll::cli {

struct Flag {
  /// "-n,--ranks", or a bare name for a positional argument.
  std::string names;
  /// What the help calls its value. Empty for a switch, which takes none.
  std::string value;
  std::string help;
  /// Takes the value, and throws a `UsageError` that names `flag` if it is bad.
  std::function<void(std::string_view flag, std::string_view text)> set;
  bool required = false;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  /// Returns the exit status.
  std::function<int()> run;
  /// If set, takes everything from the first argument that is not one of `flags`.
  std::function<void(std::vector<std::string>)> take_rest = nullptr;
};

inline constexpr int failure_status = 1;
inline constexpr int usage_status = 2;

Command run_command();
Command bench_command();
Command deadlock_command();

inline std::vector<Command> all_commands() {
  return {run_command(), bench_command(), deadlock_command()};
}

}  // namespace uvcoll::cli
