#pragma once

// The jobs that show what ranks and groups cost: see tooling/costs.py.

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstddef>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "report.hpp"

namespace jobs {

inline constexpr std::size_t mebibyte_of_floats = (std::size_t{1} << 20U) / sizeof(float);

inline sigset_t signal_to_go_on() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR2);
  return signals;
}

/// Before any thread starts. It also lifts the limit on descriptors, so that they can be counted.
inline void prepare_for_inspection() {
  const sigset_t signals = signal_to_go_on();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

/// Holds this rank still while bench/compare reads its memory.
inline void await_inspection() {
  report(::getpid());
  const sigset_t signals = signal_to_go_on();
  int received = 0;
  sigwait(&signals, &received);
}

/// The mean of 8 B all-reduces, back to back, in seconds. Their sum says when to stop.
inline double time_small_calls(uvcoll::Comm& comm, double seconds) {
  const double start = now_seconds();
  std::array<float, 2> done{};
  double calls = 0;
  for (int batch = 1; done[0] == 0; batch = std::min(2 * batch, 256)) {
    for (int i = 0; i != batch; ++i) comm.all_reduce_into(done, done).get();
    done[0] = now_seconds() - start > seconds ? 1 : 0;
    comm.all_reduce_into(done, done).get();
    calls += batch + 1;
  }
  return (now_seconds() - start) / calls;
}

inline double small_call_us(uvcoll::Comm& comm) {
  const double seconds = 0.02 * std::max(comm.world() / 16, 1);  // For hundreds of calls each.
  time_small_calls(comm, seconds);
  std::array<double, 5> means{};
  for (double& mean : means) mean = time_small_calls(comm, seconds);
  std::ranges::sort(means);
  return 1e6 * means[means.size() / 2];
}

/// Inspected after a small all-reduce and after a large one. Without `comm`, it makes neither.
inline void reduce_small_and_large(uvcoll::Comm* comm) {
  for (const std::size_t count : {std::size_t{2}, mebibyte_of_floats}) {
    std::vector<float> values(count, 1);
    if (comm != nullptr) comm->all_reduce_into(values, values).get();
    asm volatile("" : : "r"(values.data()) : "memory");  // Or an unused array might not be made.
    await_inspection();
  }
}

inline int left_of(const uvcoll::Comm& comm) {
  return (comm.rank() + comm.world() - 1) % comm.world();
}
inline int right_of(const uvcoll::Comm& comm) { return (comm.rank() + 1) % comm.world(); }

/// Inspected before and after it makes `count` groups, which it uses as it has used the first.
inline void keep_idle_groups(uvcoll::Comm& comm, std::size_t count) {
  std::vector<float> values(mebibyte_of_floats);
  const auto use = [&values](uvcoll::Comm& group) {
    group.barrier().get();
    group.all_reduce_into(values, values).get();
    auto sent = group.send(std::vector{1}, right_of(group));
    group.recv<int>(left_of(group)).get();
    sent.get();
  };
  use(comm);
  await_inspection();
  std::vector<uvcoll::Comm> groups;
  while (groups.size() != count) use(groups.emplace_back(comm.split(0, comm.rank()).get()));
  await_inspection();
}

/// Reports a small call's time alone, and beside `count` groups that each wait for a message.
inline void reduce_beside_receives(uvcoll::Comm& comm, std::size_t count) {
  const double alone = small_call_us(comm);
  std::vector<uvcoll::Comm> groups;
  std::vector<uvcoll::Future<std::vector<int>>> receives;
  while (groups.size() != count) groups.push_back(comm.split(0, comm.rank()).get());
  receives.reserve(count);
  for (uvcoll::Comm& group : groups) receives.push_back(group.recv<int>(left_of(group)));
  report(alone, small_call_us(comm));
  for (std::size_t i = 0; i != count; ++i) {
    groups[i].send(std::vector{1}, right_of(groups[i])).get();
    receives[i].get();
    groups[i].close().get();
  }
}

}  // namespace jobs
