// Reads a contender's arguments.

#include <exception>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "cores.hpp"
#include "harness.hpp"

namespace harness {
namespace {

std::vector<std::string> split_list(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

Measure parse_measure(const std::string& name) {
  if (name == "latency") return Measure::latency;
  if (name == "overlap") return Measure::overlap;
  if (name == "idle") return Measure::idle;
  throw std::invalid_argument("unknown measure: " + name);
}

Job parse_job(const std::vector<std::string>& arguments) {
  if (arguments.size() != 8) {
    throw std::invalid_argument(
        "bench/compare runs this, with DIRECTORY RANKS MEASURE BUDGET_MS CALLS COLLECTIVES SIZES");
  }
  Job job;
  job.directory = arguments[1];
  job.world = std::stoi(arguments[2]);
  job.crowded = static_cast<std::size_t>(job.world) > allowed_cores().size();
  job.measure = parse_measure(arguments[3]);
  job.budget = std::chrono::milliseconds(std::stoi(arguments[4]));
  job.blocking_calls = arguments[5] != "nonblocking" && job.measure != Measure::overlap;
  job.nonblocking_calls = arguments[5] != "blocking";
  job.collectives = split_list(arguments[6]);
  for (const std::string& size : split_list(arguments[7])) job.sizes.push_back(std::stoull(size));
  return job;
}

}  // namespace

int run_main(int argc, char** argv, const std::function<void(const Job&)>& contend) noexcept {
  try {
    contend(parse_job({argv, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace harness
