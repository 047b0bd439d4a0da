// The plugin that scripted_host.cpp calls. It avoids the parts of std that would by themselves keep
// it loaded, such as `make_shared` and `to_string`, so that whatever does is uvcoll's.

#include <sched.h>
#include <unistd.h>
#include <uv.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

// These are a user's own types, with default visibility, of which no compiler may warn.

struct GuestJob {
  uvcoll::Options options;
  uvcoll::Array array;
  uvcoll::Comm comm;
  uvcoll::Future<int> sum;
  uvcoll::Task<int> task;
  uvcoll::Promise<int> promise;
};

struct GuestError : uvcoll::Error {
  using Error::Error;
};

uvcoll::Task<int> sum_twice(uvcoll::Comm& comm) {
  const int first = co_await comm.all_reduce(1);
  co_return first + co_await comm.all_reduce(1);
}

namespace {

std::optional<GuestJob> job;  // Destroyed by dlclose, if it is still there.

int hold(uvcoll::Comm comm) {
  return job.emplace(GuestJob{{}, {}, std::move(comm), {}, {}, {}}).comm.world();
}

uvcoll::Task<int> pass_on(uvcoll::Future<int> event) { co_return co_await event; }

int number_in(const char* text) { return static_cast<int>(std::strtol(text, nullptr, 10)); }

int launched_rank() { return number_in(std::getenv("RANK")); }  // NOLINT(concurrency-mt-unsafe)

}  // namespace

extern "C" {

int init(const char* /*text*/) { return hold(uvcoll::init()); }

int connect_at(const char* address) {
  return hold(uvcoll::connect(launched_rank(), 2, uvcoll::Rendezvous{address}));
}

int post(const char* number) {
  job->sum = job->comm.all_reduce(number_in(number));
  return 0;
}

int get(const char* /*text*/) { return job->sum.get(); }

int leave(const char* /*text*/) {
  job->comm.close().get();
  job.reset();
  return 0;
}

/// Uses each kind of template, and of the state that the library keeps for a thread.
int use_widely(const char* /*text*/) {
  uvcoll::Comm& comm = job->comm;
  std::vector<int> ones(1 << 16, 1);
  comm.all_reduce_into(ones, ones).get();
#ifdef __OPTIMIZE__  // Or the span that it makes of a vector keeps the plugin loaded.
  std::vector<std::span<int>> list{{ones.data(), 1}};
  comm.all_reduce_many_into(list).get();
#endif
  job->array = comm.all_reduce(uvcoll::Array(ones, {ones.size()})).get();
  std::vector<uvcoll::Future<int>> sums;
  sums.push_back(comm.all_reduce(1).then([](int sum) { return 10 * sum; }));
  sums.push_back(job->promise.get_future());
  job->promise.set_value(0);
  job->task = sum_twice(comm);
  return uvcoll::when_all(std::move(sums)).get().front() + job->task.get();
}

/// Leaves a job open that no destructor will close.
int abandon(const char* /*text*/) {
  static union Undestroyed {
    Undestroyed() : comm(uvcoll::init()) {}
    ~Undestroyed() {}  // NOLINT(*-use-equals-default): that would be deleted.
    uvcoll::Comm comm;
  } kept;
  return kept.comm.all_reduce(1).get();
}

/// Makes a continuation the last owner of the job. No wait here can run it, so for rank 0, whose
/// peer is late, the library's own thread does, and may still be at it when this returns.
int end_in_a_continuation(const char* /*text*/) {
  static std::atomic<int> total = 0;
  uvcoll::Comm comm = uvcoll::init();
  if (comm.rank() == 1) ::usleep(50'000);
  uvcoll::Future<int> sum = comm.all_reduce(1);
  (void)sum.then([last = std::optional(std::move(comm))](int value) mutable {
    last.reset();
    total = value;
  });
  while (total == 0) ::sched_yield();
  return total;
}

/// Leaves the host's loop waiting for a promise that is never set or destroyed.
int await_in_hosts_loop(const char* /*text*/) {
  static auto& never = *new uvcoll::Promise<>;
  uvcoll::Comm comm = uvcoll::init({.loop = uv_default_loop()});
  (void)comm.barrier().then([] { return never.get_future(); });
  return comm.all_reduce(1).get();
}

/// Leaves a static task to be destroyed before the promise that it awaits.
int await_in_static(const char* /*text*/) {
  static uvcoll::Promise<int> never;
  static const uvcoll::Task<int> task = pass_on(never.get_future());
  return task.ready() ? 1 : 0;
}

int set_handler(const char* /*text*/) {
  static std::atomic<const char*> line = "logged";
  static const struct Sink {
    ~Sink() { line = "logged too late"; }
  } sink;
  uvcoll::set_log_handler([](uvcoll::LogLevel, std::string_view) { std::puts(line); });
  return 0;
}

/// Prints the error of a spawned rank that fails inside libstdc++.
int spawn_and_fail(const char* /*text*/) {
  try {
    uvcoll::spawn(1, [](uvcoll::Comm&) { return std::vector<int>().at(1); });
  } catch (const uvcoll::RankError& error) {
    std::puts(error.what());
  }
  return 0;
}

}  // extern "C"
