// Rank 0 hands tasks of uneven length to whichever worker is free. Task t counts the primes from
// t^3 up to (t + 1)^3. If workers die, the others finish their tasks.

#include <csignal>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <map>
#include <numeric>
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

/// What the manager keeps when workers die. Ranks change then, so it knows a worker by its origin.
struct Ledger {
  std::vector<int> unanswered;
  std::vector<Tally> by_origin;
};

void manage(uvcoll::Comm& comm, const std::vector<int>& origins, Ledger& ledger) {
  // No message outlives a loss, so every task without an answer is handed out again.
  std::vector<int> unsent = ledger.unanswered;
  if (comm.world() == 1 && !unsent.empty()) throw std::runtime_error("every worker has died");
  std::map<int, int> task_of;
  const auto hand_out = [&](int worker) {
    if (unsent.empty()) return;
    // The longest go first, so that no worker is left alone with one at the end.
    task_of[worker] = unsent.back();
    unsent.pop_back();
    comm.send(task_of[worker], worker, task_tag).get();
  };
  for (int worker = 1; worker != comm.world(); ++worker) hand_out(worker);

  while (!ledger.unanswered.empty()) {
    const auto [worker, values] = comm.recv_any<int>(answer_tag).get();
    std::erase(ledger.unanswered, task_of[worker]);
    const int origin = origins[static_cast<std::size_t>(worker)];
    Tally& tally = ledger.by_origin[static_cast<std::size_t>(origin)];
    tally.tasks += 1;
    tally.primes += values.front();
    hand_out(worker);
  }

  // A worker heeds whichever receive is ready first, so the stops wait for the last answer.
  for (int worker = 1; worker != comm.world(); ++worker) comm.send(true, worker, stop_tag).get();
}

void work(uvcoll::Comm& comm, const auto& do_task) {
  auto task = comm.recv_value<int>(0, task_tag);
  auto stop = comm.recv_value<bool>(0, stop_tag);
  while (uvcoll::wait_any(task, stop) == 0) {
    comm.send(do_task(task.get()), 0, answer_tag).get();
    task = comm.recv_value<int>(0, task_tag);
  }
  stop.get();  // A future that failed is ready too, and this throws its error.
  // Left posted, the receive would take the next message with its tag.
  if (!task.cancel()) task.get();  // It has failed, since no task comes after the stop.
}

/// Returns what each rank did, or nothing in a worker.
std::vector<Tally> run_rank(uvcoll::Comm& comm, int ranks, int tasks, int crashes) {
  Ledger ledger{std::vector<int>(static_cast<std::size_t>(tasks)), {}};
  std::iota(ledger.unanswered.begin(), ledger.unanswered.end(), 0);
  if (comm.origin() == 0) ledger.by_origin.resize(static_cast<std::size_t>(ranks));

  int taken = 0;
  const auto do_task = [&](int task) {
    // Worker 1 dies with its first task, worker 2 with its second, and so on.
    if (comm.origin() <= crashes && ++taken == comm.origin()) std::raise(SIGKILL);
    return count_primes(task);
  };

  uvcoll::retry_on_loss(comm, [&](uvcoll::Comm& group) {
    const std::vector<int> origins = group.all_gather(group.origin()).get();
    if (origins.front() != 0) return;  // The ledger has died with the manager.
    if (group.rank() == 0) {
      manage(group, origins, ledger);
    } else {
      work(group, do_task);
    }
  });
  return ledger.by_origin;
}

}  // namespace

int main(int argc, char** argv) try {
  int ranks = 4;
  int tasks = 100;
  int crashes = 0;
  // One rank would be a manager with no worker.
  examples::parse_arguments(
      argc, argv, "",
      {{"--ranks", &ranks, 2, 64}, {"--tasks", &tasks, 0, 300}, {"--crashes", &crashes, 0, 63}});

  uvcoll::Options options = uvcoll::Options::from_env();
  options.survive = true;
  const auto body = [&](uvcoll::Comm& comm) { return run_rank(comm, ranks, tasks, crashes); };
  const std::vector<Tally> tallies = uvcoll::spawn(ranks, body, options).front();
  if (tallies.empty()) throw std::runtime_error("the manager has died, so there is no total");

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
