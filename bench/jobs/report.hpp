#pragma once

#include <chrono>
#include <iostream>
#include <string>

namespace jobs {

/// On the clock of Python's `time.monotonic`.
inline double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// One line for bench/compare, in one write, since launchers may mix the ranks' half lines.
template <class... Values>
void report(Values... values) {
  std::cout << ("value" + ... + (' ' + std::to_string(values))) + '\n' << std::flush;
}

}  // namespace jobs
