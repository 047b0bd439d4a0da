#include "harness.hpp"

#include <algorithm>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "cli/benchmark/affinity.hpp"
#include "shared_barrier.hpp"

namespace harness {
namespace {

using namespace uvcoll::benchmark;

constexpr int overlap_calls = 5;
constexpr std::chrono::milliseconds idle_wait{500};
constexpr std::size_t piece_bytes = 256;

constexpr std::size_t fewest_warmup_calls = 2;
constexpr std::size_t fewest_timed_calls = 7;
constexpr std::size_t most_calls = 20000;
/// How many budgets a slow call may spend on reaching its fewest calls.
constexpr double most_overrun = 8;

double cpu_us() { return 1e6 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// The mean of the middle fifth. The clock may tick in steps of 10 ns, which a single middle sample
/// would turn into steps of a tenth of the fastest calls.
double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  const std::size_t skipped = (samples.size() - 1) * 2 / 5;
  const auto middle = std::span(samples).subspan(skipped, samples.size() - 2 * skipped);
  return std::accumulate(middle.begin(), middle.end(), 0.0) / static_cast<double>(middle.size());
}

/// What two readings with nothing between them differ by.
double clock_cost_us() {
  std::vector<double> samples(5000);
  for (double& sample : samples) {
    const auto start = Clock::now();
    sample = microseconds_since(start);
  }
  return median(samples);
}

/// Each figure is the slowest rank's.
class Meter {
 public:
  Meter(const Round& round, int rank)
      : round_(round),
        barrier_(round.directory / "barrier", rank, round.world, round.oversubscribed) {}

  /// Throws if any rank's last result is wrong.
  double measure(Workload& work, const TimedCall& call) {
    const double value = round_.measure == "idle"      ? idle_percent(work, call)
                         : round_.measure == "overlap" ? overlap_percent(work, call)
                                                       : latency_us(work, call);
    if (barrier_.max(static_cast<double>(work.count_wrong(call.keeps_input).value_or(0))) != 0) {
      throw std::runtime_error(call.name + " gave a wrong result for " +
                               std::to_string(work.bytes(work.world)) + " bytes");
    }
    return value;
  }

 private:
  double time_us(Workload& work, const TimedCall& call, std::chrono::milliseconds sleep = {}) {
    return time_calls(barrier_, {&work, 1}, {&call, 1}, sleep).total_us - clock_cost_us_;
  }

  double median_us(Workload& work, const TimedCall& call, double budget_us, std::size_t fewest) {
    std::vector<double> samples;
    samples.reserve(most_calls);
    const auto start = Clock::now();
    while (samples.size() != most_calls) {
      samples.push_back(time_us(work, call));
      const double allowed = samples.size() < fewest ? budget_us * most_overrun : budget_us;
      if (barrier_.max(microseconds_since(start)) > allowed) break;
    }
    return barrier_.max(median(samples));
  }

  double latency_us(Workload& work, const TimedCall& call) {
    median_us(work, call, round_.budget_us / 4, fewest_warmup_calls);
    return median_us(work, call, round_.budget_us, fewest_timed_calls);
  }

  /// Post and wait around a sleep, as a share of the call alone.
  double overlap_percent(Workload& work, const TimedCall& call) {
    const double alone = latency_us(work, call);
    std::vector<double> samples(overlap_calls);
    for (double& sample : samples) sample = time_us(work, call, overlap_sleep);
    return 100 * barrier_.max(median(samples)) / alone;
  }

  /// The share of a core that a rank uses while it waits for a late one.
  double idle_percent(Workload& work, const TimedCall& call) {
    time_us(work, call);
    const bool late = work.rank == work.root;
    double busy_us = 0;
    const auto run = [&] {
      const double start = cpu_us();
      if (late) std::this_thread::sleep_for(idle_wait);
      call.post();
      if (call.wait) call.wait();
      busy_us = cpu_us() - start;
    };
    const double waited_us = time_us(work, {call.name, run, nullptr, call.after});
    return 100 * barrier_.max(late ? 0 : busy_us / waited_us);
  }

  const Round& round_;
  SharedBarrier barrier_;
  double clock_cost_us_ = clock_cost_us();
};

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
  if (arguments.size() != 9) {
    throw std::invalid_argument(
        "bench/compare runs this, with DIRECTORY RANKS MEASURE BUDGET_MS CALLS COLLECTIVES SIZES "
        "MEMORY");
  }
  Round round;
  round.directory = arguments[1];
  round.world = std::stoi(arguments[2]);
  round.oversubscribed = round.world > std::ssize(allowed_cores());
  round.measure = arguments[3];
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
  return round;
}

}  // namespace

void run_rank(const Round& round, int rank, const CallsFor& calls_for,
              std::pmr::memory_resource* shared_memory) {
  if (round.shared_memory && shared_memory == nullptr) return;
  bind_to_core(rank);
  Meter meter(round, rank);
  for (const Collective collective : round.collectives) {
    for (const std::size_t size : round.sizes) {
      Workload work(case_of(collective, size, round.world), rank, round.world,
                    round.shared_memory ? shared_memory : nullptr);
      for (const TimedCall& call : calls_for(work)) {
        if (!(call.wait ? round.nonblocking_calls : round.blocking_calls)) continue;
        const double value = meter.measure(work, call);
        if (rank != 0) continue;
        std::cout << R"({"collective": )" << std::quoted(work.traits().name) << R"(, "size": )"
                  << (work.count == 0 ? 0 : size) << R"(, "bytes": )" << work.bytes(round.world)
                  << R"(, "bus_factor": )" << work.bus_factor(round.world) << R"(, "call": )"
                  << std::quoted(call.name) << R"(, "value": )" << value << "}\n"
                  << std::flush;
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
