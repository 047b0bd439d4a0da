// A gradient is averaged while the rank prepares its next batch, which reads a little and computes
// a little. The all-reduce needs no calls into the library meanwhile.

#include <chrono>
#include <cmath>
#include <exception>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <uvcoll/uvcoll.hpp>
#include <vector>

namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr int steps = 10;

double prepare_next_batch() {
  std::this_thread::sleep_for(std::chrono::milliseconds(10));  // Stands in for the disk.
  std::vector<double> batch(200'000);
  std::iota(batch.begin(), batch.end(), 0.0);
  for (double& sample : batch) sample = std::sqrt(sample);
  return std::accumulate(batch.begin(), batch.end(), 0.0);
}

struct Timing {
  double step_ms;
  double checksum;  // Of the batches, so that they are not optimised away.
};

Timing train(uvcoll::Comm& comm, bool overlap) {
  const std::vector<float> gradient(8'000'000, static_cast<float>(comm.rank()));
  std::vector<float> mean(gradient.size());
  double checksum = 0;

  comm.barrier().get();
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step != steps; ++step) {
    auto pending = comm.all_reduce_into(gradient, mean, uvcoll::Op::mean);
    if (!overlap) pending.wait();
    checksum += prepare_next_batch();
    pending.get();
  }
  const Milliseconds elapsed = std::chrono::steady_clock::now() - start;
  if (mean.back() != static_cast<float>(comm.world() - 1) / 2) throw std::logic_error("wrong mean");
  return {elapsed.count() / steps, checksum};
}

}  // namespace

int main() try {
  for (const bool overlap : {false, true}) {
    const auto timings = uvcoll::spawn(2, [&](uvcoll::Comm& comm) { return train(comm, overlap); });
    std::cout << (overlap ? "overlapped:          " : "one after the other: ") << timings[0].step_ms
              << " ms a step\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
