// Counts primes, a block of numbers a step, and saves a checkpoint after each. When a rank dies,
// the launcher starts the job again, perhaps with fewer ranks, and it goes on from the checkpoint.
//
//   uvcoll run -n 4 --max-restarts 2 --min-ranks 2 -- resume primes.checkpoint --crash-at 8

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <span>
#include <string>
#include <uvcoll/uvcoll.hpp>

#include "../arguments.hpp"
#include "checkpoint.hpp"

namespace {

constexpr std::uint64_t numbers_per_step = 50'000;

struct Settings {
  std::string checkpoint_path;
  int steps = 20;
  int crash_at = 0;  // Steps count from 1, so 0 is never.
  int crashes = 1;   // How many attempts crash there.
};

int restart_count() {
  const char* count = std::getenv("UVCOLL_RESTART_COUNT");  // NOLINT(concurrency-mt-unsafe)
  return count == nullptr ? 0 : std::stoi(count);
}

bool is_prime(std::uint64_t number) {
  for (std::uint64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number >= 2;
}

std::uint64_t count_primes(std::uint64_t block_start, uvcoll::Bounds share) {
  std::uint64_t primes = 0;
  for (std::size_t i = share.begin; i != share.end; ++i) {
    if (is_prime(block_start + i)) ++primes;
  }
  return primes;
}

void run_rank(uvcoll::Comm& comm, const Settings& settings) {
  const bool leads = comm.rank() == 0;
  const int restarts = restart_count();
  const bool doomed = comm.rank() == comm.world() - 1 && restarts < settings.crashes;
  const uvcoll::Bounds share = comm.chunk(numbers_per_step);

  examples::Checkpoint state;
  if (leads) {
    state = examples::load_checkpoint(settings.checkpoint_path);
    // Flushed, since a crash would lose it.
    std::cout << "restart " << restarts << ": world of " << comm.world() << ", " << state.steps
              << " steps already done\n"
              << std::flush;
  }
  state = comm.broadcast(state, 0).get();

  while (state.steps < static_cast<std::uint64_t>(settings.steps)) {
    const std::uint64_t found = count_primes(state.steps * numbers_per_step, share);
    ++state.steps;
    if (doomed && state.steps == static_cast<std::uint64_t>(settings.crash_at)) std::raise(SIGKILL);
    state.primes += comm.all_reduce(found).get();
    if (leads) examples::save_checkpoint(settings.checkpoint_path, state);
    comm.barrier().get();  // Nobody starts a step until the last one is safe.
  }
  if (leads)
    std::cout << state.primes << " primes below " << state.steps * numbers_per_step << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  settings.checkpoint_path =
      examples::parse_arguments(argc, argv, "CHECKPOINT",
                                {{"--steps", &settings.steps, 1, 1'000'000},
                                 {"--crash-at", &settings.crash_at, 0, 1'000'000},
                                 {"--crashes", &settings.crashes, 0, 1'000}});
  uvcoll::Comm comm = uvcoll::init();
  run_rank(comm, settings);
  comm.close().get();
} catch (const std::exception& error) {
  std::cerr << std::string("resume: ") + error.what() + '\n';
  return 1;
}
