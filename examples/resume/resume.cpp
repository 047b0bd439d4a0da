// Counts primes, a block of numbers a step, and saves checkpoints: every so many steps, when a
// scheduler warns that the job is about to end, and when a rank has died. The next run, perhaps
// with fewer ranks, goes on from the last one.
//
//   uvcoll run -n 4 --max-restarts 2 --min-ranks 2 -- resume primes.checkpoint --crash-at 8
//   uvcoll run -n 4 --grace 30s --forward USR1 -- resume primes.checkpoint --save-every 1000

#include <atomic>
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
  int save_every = 1;
  int crash_at = 0;  // Steps count from 1, so 0 is never.
  int crashes = 1;   // How many attempts crash there.
};

/// A signal may come in the middle of a step, and to one rank before another. So it is only noted.
std::atomic<bool> warned = false;

void listen_for_warnings() {
  for (const int signal : {SIGUSR1, SIGUSR2, SIGTERM})
    std::signal(signal, [](int) { warned = true; });
}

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

/// Changes `state` only by whole steps, so that it is fit to be saved whatever is thrown.
void take_steps(uvcoll::Comm& comm, const Settings& settings, examples::Checkpoint& state) {
  const bool doomed = comm.rank() == comm.world() - 1 && restart_count() < settings.crashes;
  const uvcoll::Bounds share = comm.chunk(numbers_per_step);
  for (int step = static_cast<int>(state.steps) + 1; step <= settings.steps; ++step) {
    const std::uint64_t found = count_primes(state.steps * numbers_per_step, share);
    if (doomed && step == settings.crash_at) std::raise(SIGKILL);
    state = {state.steps + 1, state.primes + comm.all_reduce(found).get()};

    const bool stops = comm.all_reduce(warned ? 1 : 0).get() != 0;  // All stop at the same step.
    if (stops || step % settings.save_every == 0 || step == settings.steps) {
      if (comm.rank() == 0) examples::save_checkpoint(settings.checkpoint_path, state);
      comm.barrier().get();  // Nobody goes on until it is safe.
    }
    if (stops) return;
  }
}

void run_rank(uvcoll::Comm& comm, const Settings& settings) {
  const bool leads = comm.rank() == 0;
  examples::Checkpoint state;
  comm.barrier().get();  // From here on, a warning finds every rank listening.
  if (leads) {
    state = examples::load_checkpoint(settings.checkpoint_path);
    // Flushed, since a crash would lose it.
    std::cout << "restart " << restart_count() << ": world of " << comm.world() << ", "
              << state.steps << " steps already done\n"
              << std::flush;
  }
  state = comm.broadcast(state, 0).get();

  try {
    take_steps(comm, settings, state);
  } catch (const uvcoll::PeerError& lost) {
    // Every rank holds the whole state, so the lowest that is left can save it alone.
    if (comm.rank() == (lost.rank() == 0 ? 1 : 0)) {
      examples::save_checkpoint(settings.checkpoint_path, state);
    }
    throw;
  }
  if (!leads) return;
  if (state.steps < static_cast<std::uint64_t>(settings.steps)) {
    std::cout << "warned: stopped and saved after " << state.steps << " steps\n";
  } else {
    std::cout << state.primes << " primes below " << state.steps * numbers_per_step << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  settings.checkpoint_path =
      examples::parse_arguments(argc, argv, "CHECKPOINT",
                                {{"--steps", &settings.steps, 1, 1'000'000},
                                 {"--save-every", &settings.save_every, 1, 1'000'000},
                                 {"--crash-at", &settings.crash_at, 0, 1'000'000},
                                 {"--crashes", &settings.crashes, 0, 1'000}});
  listen_for_warnings();
  uvcoll::Comm comm = uvcoll::init();
  run_rank(comm, settings);
  comm.close().get();
} catch (const std::exception& error) {
  std::cerr << std::string("resume: ") + error.what() + '\n';
  return 1;
}
