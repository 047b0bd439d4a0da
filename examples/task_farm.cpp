// Rank 0 hands tasks of uneven length to whichever worker is free. Task t counts the primes from
// t^3 up to (t + 1)^3.

#include <cstddef>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "arguments.hpp"

namespace {

constexpr int task_tag = 1;
constexpr int answer_tag = 2;
constexpr int stop_tag = 3;

int cube(int n) { return n * n * n; }

bool is_prime(int n) {
  for (int divisor = 2; divisor * divisor <= n; ++divisor) {
    if (n % divisor == 0) return false;
  }
  return n > 1;
}

int count_primes(int task) {
  int primes = 0;
  for (int n = cube(task); n != cube(task + 1); ++n) primes += is_prime(n) ? 1 : 0;
  return primes;
}

struct Tally {
  int tasks = 0;
  int primes = 0;
};

/// Returns what each rank did.
std::vector<Tally> manage(uvcoll::Comm& comm, int tasks) {
  // The longest go first, so that no worker is left alone with one at the end.
  int unsent = tasks;
  const auto hand_out = [&](int worker) {
    if (unsent > 0) comm.send(--unsent, worker, task_tag).get();
  };
  for (int worker = 1; worker != comm.world(); ++worker) hand_out(worker);

  std::vector<Tally> tallies(static_cast<std::size_t>(comm.world()));
  for (int answered = 0; answered != tasks; ++answered) {
    const auto [worker, values] = comm.recv_any<int>(answer_tag).get();
    hand_out(worker);
    Tally& tally = tallies[static_cast<std::size_t>(worker)];
    tally.tasks += 1;
    tally.primes += values.front();
  }

  // A worker heeds whichever receive is ready first, so the stops wait for the last answer.
  for (int worker = 1; worker != comm.world(); ++worker) comm.send(true, worker, stop_tag).get();
  return tallies;
}

void work(uvcoll::Comm& comm) {
  auto task = comm.recv_value<int>(0, task_tag);
  auto stop = comm.recv_value<bool>(0, stop_tag);
  while (uvcoll::wait_any(task, stop) == 0) {
    comm.send(count_primes(task.get()), 0, answer_tag).get();
    task = comm.recv_value<int>(0, task_tag);
  }
  stop.get();  // A future that failed is ready too, and this throws its error.
  // Left posted, the receive would take the next message with its tag.
  if (!task.cancel()) throw std::logic_error("a task came after the stop");
}

}  // namespace

int main(int argc, char** argv) try {
  int ranks = 4;
  int tasks = 100;
  // One rank would be a manager with no worker.
  examples::parse_arguments(argc, argv, "",
                            {{"--ranks", &ranks, 2, 64}, {"--tasks", &tasks, 0, 300}});

  const auto body = [&](uvcoll::Comm& comm) {
    if (comm.rank() == 0) return manage(comm, tasks);
    work(comm);
    return std::vector<Tally>();
  };
  const std::vector<Tally> tallies = uvcoll::spawn(ranks, body).front();

  int primes = 0;
  for (std::size_t worker = 1; worker != tallies.size(); ++worker) {
    std::printf("worker %zu: %d tasks, %d primes\n", worker, tallies[worker].tasks,
                tallies[worker].primes);
    primes += tallies[worker].primes;
  }
  std::printf("%d primes below %d\n", primes, cube(tasks));
} catch (const std::exception& error) {
  std::fprintf(stderr, "task_farm: %s\n", error.what());
  return 1;
}
