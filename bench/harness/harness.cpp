#include "harness.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "cli/benchmark/affinity.hpp"
#include "meter.hpp"

namespace harness {
namespace {

using namespace uvcoll::benchmark;

constexpr std::size_t piece_bytes = 256;

/// `size` is rounded down to equal chunks of at least one element.
Case case_of(Collective collective, std::size_t size, int world) {
  Case what{collective};
  if (what.traits().payload == Payload::none) return what;
  what.count = std::max<std::size_t>(size / what.unit_bytes(world), 1);
  what.buffers = static_cast<int>((what.bytes(world) + piece_bytes - 1) / piece_bytes);
  what.in_place = what.prefers_in_place();
  return what;
}

std::vector<std::string> split_list(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

Round parse_round(const std::vector<std::string>& arguments) {
  if (arguments.size() != 12) {
    throw std::invalid_argument(
        "bench/compare runs this, with DIRECTORY RANKS MEASURE BUDGET_MS CALLS COLLECTIVES SIZES "
        "MEMORY LATENESSES_US LEAST_HOP_NS MOST_HOP_NS");
  }
  Round round;
  round.directory = arguments[1];
  round.world = std::stoi(arguments[2]);
  round.measure = arguments[3];
  round.oversubscribed =
      round.world > std::ssize(allowed_cores()) || round.measure == "shared_core";
  round.budget_us = 1e3 * std::stoi(arguments[4]);
  round.blocking_calls = arguments[5] != "nonblocking" && round.measure != "overlap";
  round.nonblocking_calls = arguments[5] != "blocking";
  for (const std::string& name : split_list(arguments[6])) {
    for (std::size_t i = 0; i != collectives.size(); ++i) {
      if (name == "all" || name == collectives.at(i).name) {
        round.collectives.push_back(static_cast<Collective>(i));
      }
    }
  }
  for (const std::string& size : split_list(arguments[7])) round.sizes.push_back(std::stoull(size));
  round.shared_memory = arguments[8] == "shared";
  for (const std::string& late : split_list(arguments[9]))
    round.latenesses_us.push_back(std::stoi(late));
  round.least_hop_ns = std::stod(arguments[10]);
  round.most_hop_ns = std::stod(arguments[11]);
  return round;
}

void print_figure(const Workload& work, std::size_t size, const TimedCall& call, int late_us,
                  Meter::Figure figure) {
  if (work.rank != 0) return;
  std::cout << R"({"collective": )" << std::quoted(work.traits().name) << R"(, "size": )"
            << (work.count == 0 ? 0 : size) << R"(, "bytes": )" << work.bytes(work.world)
            << R"(, "bus_factor": )" << work.bus_factor(work.world) << R"(, "call": )"
            << std::quoted(call.name) << R"(, "late_us": )" << late_us << R"(, "value": )"
            << figure.value << R"(, "hop_ns": )" << figure.hop_ns << "}\n"
            << std::flush;
}

}  // namespace

void run_rank(const Round& round, int rank, const CallsFor& calls_for,
              std::pmr::memory_resource* shared_memory) {
  if (round.shared_memory && shared_memory == nullptr) return;
  const bool on_one_core = round.measure == "shared_core" || allowed_cores().size() == 1;
  bind_to_core(on_one_core ? 0 : rank);
  Meter meter(round, rank, on_one_core);
  for (const Collective collective : round.collectives) {
    for (const std::size_t size : round.sizes) {
      Workload work(case_of(collective, size, round.world), rank, round.world,
                    round.shared_memory ? shared_memory : nullptr);
      for (const TimedCall& call : calls_for(work)) {
        if (!(call.wait ? round.nonblocking_calls : round.blocking_calls)) continue;
        for (const int late_us : round.latenesses_us) {
          print_figure(work, size, call, late_us, meter.measure(work, call, late_us));
        }
      }
      if (work.count == 0) break;
    }
  }
}

int run_main(int argc, char** argv, const std::function<void(const Round&)>& run) noexcept {
  try {
    run(parse_round({argv, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace harness
