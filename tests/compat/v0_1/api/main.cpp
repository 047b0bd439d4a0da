// Runs the case that its argument names, or lists them all.

#include <iostream>

#include "check.hpp"

int main(int argc, char** argv) try {
  if (argc > 1) {
    compat::cases().at(argv[1])();
  } else {
    for (const auto& entry : compat::cases()) std::cout << entry.first << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
