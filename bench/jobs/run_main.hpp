#pragma once

#include <cstddef>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>

namespace jobs {

/// The `main` of a program whose arguments are a job's name and its amount.
inline int run_main(int argc, char** argv, void (*run)(const std::string&, std::size_t)) try {
  if (argc != 3) throw std::invalid_argument("bench/compare runs this: JOB AMOUNT");
  run(argv[1], std::stoull(argv[2]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace jobs
