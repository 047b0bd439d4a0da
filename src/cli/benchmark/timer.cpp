#include "cli/benchmark/timer.hpp"

#include <thread>

namespace uvcoll::benchmark {

Sample time_calls(Barrier& barrier, std::span<Workload> workloads, std::span<const TimedCall> calls,
                  std::chrono::milliseconds sleep) {
  for (Workload& workload : workloads) workload.rewrite_input();
  Sample sample;
  Clock::time_point start = barrier.start();
  if (sleep.count() != 0) start = Clock::now();  // Overlap counts only the time inside the calls.
  for (const TimedCall& call : calls) call.post();
  if (sleep.count() != 0) {
    sample.post_us = microseconds_since(start);
    std::this_thread::sleep_for(sleep);
    start = Clock::now();
  }
  for (const TimedCall& call : calls) {
    if (call.wait) call.wait();
  }
  sample.total_us = microseconds_since(start) + sample.post_us;

  barrier.wait();  // Nobody goes on to other work on a core where a call is still being timed.
  for (const TimedCall& call : calls) {
    if (call.after) call.after();
  }
  return sample;
}

}  // namespace uvcoll::benchmark
