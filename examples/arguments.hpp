// The examples' command lines: whole-number flags, and at most one operand.

#pragma once

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace examples {

struct Flag {
  std::string name;
  int* value;  // Holds the default until the flag is given.
  int least;
  int most;

  void set(const std::string& text) const {
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, *value);
    if (error != std::errc() || end != last || *value < least || *value > most) {
      throw std::invalid_argument(name + " takes a whole number from " + std::to_string(least) +
                                  " to " + std::to_string(most) + ", not '" + text + "'");
    }
  }
};

/// Sets the flags and returns the operand, which is required unless `operand_name` is empty.
inline std::string parse_arguments(int argc, char** argv, const std::string& operand_name,
                                   const std::vector<Flag>& flags) {
  std::string usage = std::string("usage: ") + argv[0];
  if (!operand_name.empty()) usage += " " + operand_name;
  for (const Flag& flag : flags)
    usage += " [" + flag.name + " " + std::to_string(*flag.value) + "]";
  const auto misuse = [&](const std::string& why) {
    return std::invalid_argument(why + "\n" + usage);
  };

  std::string operand;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    if (word == "--help" || word == "-h") {
      std::cout << usage << '\n';
      std::exit(0);  // NOLINT(concurrency-mt-unsafe): no thread has started yet.
    }
    if (const auto flag = std::ranges::find(flags, word, &Flag::name); flag != flags.end()) {
      if (++i == argc) throw misuse(word + " needs a value");
      flag->set(argv[i]);
    } else if (word.starts_with('-') || operand_name.empty() || !operand.empty()) {
      throw misuse("unexpected argument '" + word + "'");
    } else {
      operand = word;
    }
  }
  if (operand.empty() && !operand_name.empty()) throw misuse("missing " + operand_name);
  return operand;
}

}  // namespace examples
