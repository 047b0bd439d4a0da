// One rank of the jobs that bench/compare measures as a whole, and of the one that bench/plot
// traces.

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "cli/benchmark/affinity.hpp"
#include "costs.hpp"
#include "process_status.hpp"
#include "report.hpp"
#include "run_main.hpp"

namespace {

using jobs::now_seconds;
using jobs::report;
using uvcoll::Comm;

[[noreturn]] void loop_until_killed(Comm& comm, std::size_t bytes) {
  std::vector<float> values(bytes / sizeof(float));
  comm.all_reduce_into(values, values).get();
  report(::getpid());
  while (true) comm.all_reduce_into(values, values).get();
}

/// Rank 0 makes the odd call out, and reports when.
template <class Call>
void mismatch(Comm& comm, const Call& call) {
  comm.barrier().get();
  if (comm.rank() == 0) report(now_seconds());
  call(comm.rank() == 0 ? 1 : 0).get();
}

void keep_in_flight(Comm& comm, std::size_t calls) {
  std::vector<uvcoll::Future<int>> sums;
  sums.reserve(calls);
  comm.barrier().get();
  const double start = now_seconds();
  // Rank 1 holds back, so that none of rank 0's calls ends before the last is posted.
  if (comm.rank() == 1) comm.recv<int>(0).get();
  while (sums.size() != calls) sums.push_back(comm.all_reduce(1));
  if (comm.rank() == 0) comm.send(std::vector<int>(), 1).get();
  for (auto& sum : sums) {
    if (sum.get() != comm.world()) throw std::runtime_error("wrong result");
  }
  report(now_seconds() - start);
}

void sum_ones_in_place(Comm& comm, std::vector<float>& ones) {
  comm.all_reduce_into(ones, ones).get();
  if (std::ranges::count(ones, static_cast<float>(comm.world())) != std::ssize(ones)) {
    throw std::runtime_error("wrong result");
  }
}

void report_peak_memory(Comm& comm, std::size_t bytes) {
  std::vector<float> ones(bytes / sizeof(float), 1);
  sum_ones_in_place(comm, ones);
  report(jobs::status_bytes("VmHWM") - ones.size() * sizeof(float));
}

/// Small calls make the links and line the ranks up; the last call is the one to look at.
void warm_up_and_reduce(Comm& comm, std::size_t bytes) {
  std::vector<float> ones(bytes / sizeof(float), 1);
  for (int call = 0; call != 20; ++call) comm.all_reduce(std::vector<float>(1024)).get();
  sum_ones_in_place(comm, ones);
}

void run_job(const std::string& name, std::size_t amount) {
  jobs::prepare_for_inspection();
  if (name == "alone") return jobs::reduce_small_and_large(nullptr);
  Comm comm = uvcoll::init();
  if (name == "barrier") {
    comm.barrier().get();
  } else if (name == "loop") {
    loop_until_killed(comm, amount);
  } else if (name == "lengths") {
    mismatch(comm, [&](int odd) { return comm.all_reduce(std::vector<float>(odd == 1 ? 2 : 1)); });
  } else if (name == "roots") {
    mismatch(comm, [&](int odd) { return comm.broadcast(std::vector<float>(1), odd); });
  } else if (name == "in_flight") {
    keep_in_flight(comm, amount);
  } else if (name == "memory") {
    report_peak_memory(comm, amount);
  } else if (name == "timeline") {
    warm_up_and_reduce(comm, amount);
  } else if (name == "joined") {
    jobs::reduce_small_and_large(&comm);
  } else if (name == "small_calls") {
    uvcoll::benchmark::bind_to_core(comm.rank());
    report(jobs::small_call_us(comm));
  } else if (name == "idle_groups") {
    jobs::keep_idle_groups(comm, amount);
  } else if (name == "waiting_groups") {
    uvcoll::benchmark::bind_to_core(comm.rank());
    jobs::reduce_beside_receives(comm, amount);
  } else {
    throw std::invalid_argument("unknown job: " + name);
  }
  comm.close().get();
}

}  // namespace

int main(int argc, char** argv) { return jobs::run_main(argc, argv, run_job); }
