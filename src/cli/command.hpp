#pragma once

// Subcommands describe themselves as data, so that only main.cpp compiles CLI11.

#include <climits>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/parse.hpp"
#include "transport/rank_setup.hpp"

namespace uvcoll::cli {

struct Flag {
  /// "-n,--ranks", or a bare name for a positional argument.
  std::string names;
  /// What the help calls its value. Empty for a switch, which takes none.
  std::string value;
  /// Empty to leave the flag out of the help.
  std::string help;
  /// Takes the value, and throws a `UsageError` that names `flag` if it is bad.
  std::function<void(std::string_view flag, std::string_view text)> set;
  bool required = false;
};

template <class Integer>
Flag integer_flag(std::string names, std::string help, Integer& setting, int least,
                  int most = INT_MAX, bool required = false) {
  const auto set = [&setting, least, most](auto flag, auto text) {
    setting = static_cast<Integer>(detail::parse_integer(flag, text, least, most));
  };
  return {std::move(names), "N", std::move(help), set, required};
}

inline Flag ranks_flag(std::string help, int& ranks, int least, bool required) {
  return integer_flag("-n,--ranks", std::move(help), ranks, least, detail::max_ranks, required);
}

template <class Size>
Flag size_flag(std::string names, std::string help, Size& setting) {
  return {std::move(names), "SIZE", std::move(help),
          [&setting](auto flag, auto text) { setting = detail::parse_size(flag, text); }};
}

template <class Setting, class Value>
Flag switch_flag(std::string name, std::string help, Setting& setting, Value value) {
  return {std::move(name), "", std::move(help), [&setting, value](auto, auto) { setting = value; }};
}

struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  /// Returns the exit status.
  std::function<int()> run;
  /// If set, takes everything from the first argument that is not one of `flags`.
  std::vector<std::string>* program = nullptr;
};

Command run_command();
Command check_command();
Command bench_command();
Command deadlock_command();

}  // namespace uvcoll::cli
