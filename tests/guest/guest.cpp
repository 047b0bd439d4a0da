// `uvcoll_guest ACTION PLACE PROGRESS`: see guest.hpp. Besides those of places.cpp, PLACE may be
// `old_static` or `new_static`: the destructor of one that was made before or after `init`.
// `uvcoll_guest SCENARIO` runs one of the scenarios below.

#include "guest/guest.hpp"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <thread>

#include "support/allocator.hpp"
#include "support/exchange.hpp"
#include "support/resources.hpp"

namespace guest {

const pid_t parent = ::getpid();

void say(const std::string& label, const std::string& text) {
  const std::string line = (::getpid() == parent ? "" : "child's ") + label + ": " +
                           text.substr(0, text.find('\n')) + "\n";
  [[maybe_unused]] const auto written = ::write(STDOUT_FILENO, line.data(), line.size());
}

void report(const std::string& label, const std::function<int()>& attempt) try {
  say(label, std::to_string(attempt()));
} catch (const uvcoll::UsageError& error) {
  say(label, std::string("UsageError: ") + error.what());
} catch (const uvcoll::PeerError& error) {
  say(label, "PeerError " + std::to_string(error.rank()) + ": " + error.what());
} catch (const uvcoll::Error& error) {
  say(label, std::string("Error: ") + error.what());
}

namespace {

using namespace std::chrono_literals;
using uvcoll::Comm;

struct AtExit {
  ~AtExit() {
    if (action) action();
  }

  std::function<void()> action;
};

Comm init_with(const std::string& progress) {
  uvcoll::Options options = uvcoll::Options::from_env();
  if (progress == "caller") options.progress = uvcoll::Progress::caller;
  return uvcoll::init(options);
}

/// Rank 0 makes the first call, serves rank 1's messages, and makes a second.
void be_peer(Comm comm, const std::string& action) {
  report("call", [&] { return comm.all_reduce(1, [](int a, int b) { return a + b; }).get(); });
  if (action == "destroy_comm") report("message", [&] { return comm.recv<int>(1).get().back(); });
  if (action == "wait") {
    std::this_thread::sleep_for(200ms);  // So that the wait has to sleep.
    (void)comm.send(std::vector{5}, 1, /*tag=*/2);
  }
  if (!action.ends_with("destroy_comm")) report("after", [&] { return comm.all_reduce(1).get(); });
  report("close", [&] { return comm.close().get(), 0; });
}

void go_on(Job& job) {
  if (!job.comm) return;
  report("after", [&] { return job.comm->all_reduce(1).get(); });
  if (job.ready.valid()) report("ready", [&] { return job.ready.get(); });
  report("close", [&] { return job.comm->close().get(), 0; });
}

void run_cell(const std::string& action, const std::string& place, const std::string& progress) {
  // Unless it is a static's turn, `exit` destroys nothing of the job's.
  static Job static_job;
  Job local_job;
  Job& job = place.ends_with("_static") ? static_job : local_job;
  static AtExit old_static;
  job.comm = init_with(progress);
  static AtExit new_static;
  job.ready = job.comm->all_reduce(1);
  job.ready.wait();
  if (job.comm->rank() == 0) return be_peer(*std::exchange(job.comm, std::nullopt), action);

  if (action.starts_with("fork") || action == "drop_borrow") {
    job.borrow = job.comm->recv_into(job.buffer, 1, /*tag=*/1);
  }
  const std::function<void()> act = [action, &job] { actions().at(action)(job); };
  if (place.ends_with("_static")) {
    places().at("main")(job, [] {});
    (place == "old_static" ? old_static : new_static).action = [act, &job] { act(), go_on(job); };
  } else {
    places().at(place)(job, act);
    go_on(job);
  }
}

[[noreturn]] void exit_cleanly(int /*signal*/ = 0) {
  std::exit(0);  // NOLINT(concurrency-mt-unsafe)
}

void sum_until_signalled() {
  (void)std::signal(SIGTERM, exit_cleanly);
  static Comm comm = uvcoll::init();
  std::vector<int> values(20'000);
  comm.barrier().get();
  say("pid", std::to_string(::getpid()));
  // Only where the handler has not come first.
  report("end", [&]() -> int {
    for (std::size_t i = 0;; ++i) {
      const std::span part(values.data(), i % 50 == 0 ? values.size() : 1);
      try {
        comm.all_reduce_into(part, part).get();
      } catch (...) {
        (void)std::signal(SIGTERM, SIG_IGN);  // Two exits at once are the program's own fault.
        throw;
      }
    }
  });
}

/// glibc's `exit` itself frees each further list of 32 handlers, which a sanitizer soon needs.
bool is_list_of_exit_handlers(void* memory) {
  constexpr std::size_t bytes = (2 + (32 * 4)) * sizeof(void*);
  const std::size_t usable = ::malloc_usable_size(memory);
  return usable == bytes || usable == bytes + sizeof(void*);
}

/// The signal comes inside this thread's next use of the allocator. A real one might hold a lock
/// then, so any further use counts as a hang.
void signal_in_allocator() {
  static const pthread_t thread = ::pthread_self();
  (void)std::signal(SIGTERM, exit_cleanly);
  support::watch_allocator([](support::AllocatorUse use, void* memory) {
    static bool interrupted = false;
    if (::pthread_self() != thread) return;
    if (use == support::AllocatorUse::free && is_list_of_exit_handlers(memory)) return;
    if (std::exchange(interrupted, true)) ::_exit(7);
    (void)std::raise(SIGTERM);
  });
}

/// Rank 1 has static groups and unfinished calls. Rank 0 reads its input, and so takes no payload.
void exit_in_malloc(const std::string& whose, const std::string& progress) {
  static Comm comm = init_with(progress);
  static Comm part = comm.split(0, 0).get();
  std::vector<int> values(100'000);
  comm.all_reduce_into(values, values).get();
  if (comm.rank() == 0 && comm.world() != 1) {
    (void)std::cin.get();
    report("after", [] { return part.recv_value<int>(1).get(); });
    return;
  }
  const auto unmatched = part.recv<int>(0);
  const auto unread = comm.broadcast_into(values, comm.rank());
  signal_in_allocator();
  // Each call that stays pending needs room, which is made under the job's lock.
  while (true) whose == "library" ? void(comm.barrier()) : values.push_back(0);
}

/// One static holds a thread that waits, and the `Comm`, whose destructor must release that.
void exit_in_handler_and_join_waiter() {
  static struct {
    std::jthread waiter;
    Comm comm = uvcoll::init();
  } app;
  app.comm.barrier().get();
  if (app.comm.rank() == 0) return void(std::cin.get());
  app.waiter = std::jthread([never = app.comm.recv_value<int>(0)]() mutable {
    report("waiter", [&] { return never.get(); });
  });
  (void)std::signal(SIGTERM, exit_cleanly);
  (void)std::raise(SIGTERM);
}

void exit_after_last_call() {
  Comm comm = uvcoll::init();
  auto sum = comm.all_reduce(1);
  if (comm.rank() == 1) sum.then([](int) { exit_cleanly(); }).get();
  report("close", [&] { return comm.close().get(), 0; });
}

/// Rank 0 reads its input, so it would hold up a rank 1 that waited for it to close.
void exit_on_worker(bool main_waits) {
  static Comm comm = uvcoll::init();
  comm.barrier().get();
  if (comm.rank() == 0) return void(std::cin.get());
  auto barrier = comm.barrier();
  std::thread([] { std::this_thread::sleep_for(20ms), exit_cleanly(); }).detach();
  if (main_waits) barrier.get();  // Its error, if it came in time, would not be caught.
  while (true) ::pause();
}

/// A static joins a thread that waits for a continuation, whose turn the exit must give up.
void exit_and_join_waiter() {
  static std::jthread waiter;
  Comm comm = uvcoll::init();
  comm.barrier().get();
  if (comm.rank() == 0) return void(std::cin.get());
  auto never = comm.recv<int>(0).then([](const auto&) { return 0; });
  waiter = std::jthread([&] { report("waiter", [&] { return never.get(); }); });
  comm.send(std::vector{0}, 1).then([] { exit_cleanly(); }).get();
}

/// Rank 0 closes neither job until it has the last message of both.
void exit_while_two_jobs_close() {
  const uvcoll::Options options{.progress = uvcoll::Progress::caller};
  std::vector<Comm> jobs;
  jobs.push_back(uvcoll::init(options));
  const int rank = jobs[0].rank();
  jobs.push_back(uvcoll::connect(rank, 2, support::exchange_over(jobs[0]), options));
  for (Comm& comm : jobs) {
    auto ready = comm.barrier();
    ready.wait();
    if (rank == 0) continue;
    (void)ready.then(
        [last = std::move(comm)]() mutable { (void)last.send(std::vector<int>(5'000'000, 7), 0); });
  }
  if (rank == 1) exit_cleanly();
  report("sum", [&] { return jobs[0].recv<int>(1).get().back() + jobs[1].recv<int>(1).get()[0]; });
  report("close", [&] { return jobs[0].close().get(), jobs[1].close().get(), 0; });
}

Comm connect_alone() {
  return uvcoll::connect(0, 1, [](const std::string& mine) { return std::vector{mine}; });
}

/// A continuation that never returns slows the exit hook, so that new jobs begin meanwhile.
void exit_while_connecting() {
  static const AtExit old_static{[] { say("static", "destroyed"); }};
  static std::jthread connector;
  static std::atomic<bool> stuck = false;
  Comm comm = connect_alone();
  (void)comm.recv<int>(0).then([](const auto&) {
    for (stuck = true;;) ::pause();
  });
  (void)comm.send(std::vector{0}, 0);
  while (!stuck) std::this_thread::yield();
  connector = std::jthread([](const std::stop_token& token) {
    while (!token.stop_requested()) (void)connect_alone();
  });
  exit_cleanly();
}

/// After the exit hook has run, another thread begins a job that nothing closes.
void join_on_worker_during_exit() {
  static const AtExit old_static{[] {
    std::jthread([] {
      static Comm& comm = *new Comm(uvcoll::init());
      if (comm.rank() == 1) return void(comm.recv<int>(0).get());
      (void)comm.send(std::vector{0}, 1);
      report("after", [] { return comm.all_reduce(1).get(); });
    }).join();
  }};
  (void)connect_alone();
}

/// Whatever the library sets up once, each child must find it done or not begun.
void fork_during_first_use() {
  const auto use = [] { return connect_alone().all_reduce(1).get(); };
  std::atomic<bool> used = false;
  const std::jthread first([&] { used = use() == 1; });
  while (!used) {
    if (::fork() != 0) continue;
    ::alarm(50);  // A child that hangs ends by itself.
    ::_exit(use() - 1);
  }
  int failed = 0;
  for (int status = 0; ::wait(&status) > 0;) failed += status != 0 ? 1 : 0;
  say("failed", std::to_string(failed));
}

/// The library's thread blocks signals, and a program that its child runs must not inherit that.
void signal_child_of_continuation() {
  Comm comm = connect_alone();
  std::atomic<pid_t> child = 0;
  (void)comm.recv<int>(0).then([&](const auto&) {
    child = ::fork();
    if (child != 0) return;
    (void)std::raise(SIGTERM);
    ::_exit(0);
  });
  (void)comm.send(std::vector{0}, 0);
  while (child == 0) std::this_thread::yield();
  int status = 0;
  ::waitpid(child, &status, 0);
  say("ended", WIFSIGNALED(status) ? "by the signal" : "by itself");
}

void die_and_leave_child() {
  Comm comm = uvcoll::init();
  comm.barrier().get();
  // Only once rank 0 is through, or the death could fail its barrier.
  comm.rank() == 0 ? void(comm.send(std::vector{0}, 1)) : void(comm.recv<int>(0).get());
  if (comm.rank() == 1 && ::fork() == 0) {
    std::cin.get();
    ::_exit(0);
  }
  if (comm.rank() == 1) (void)std::raise(SIGKILL);
  report("after", [&] { return comm.all_reduce(1).get(); });
}

/// It prints to streams that may be closed, so only its status tells.
int sum_and_print() {
  Comm comm = uvcoll::init();
  for (int i = 0; i != 20; ++i) {
    say("noise", "on standard output");
    std::cerr << "and on standard error\n";
    if (comm.all_reduce(std::vector<int>(50'000, 1)).get().back() != comm.world()) return 1;
  }
  comm.close().get();
  return uvcoll::spawn(2, [](Comm& inner) { return inner.all_reduce(1).get(); })[0] == 2 ? 0 : 1;
}

/// Under every limit it either works, or fails and leaves nothing open.
void run_out_of_descriptors() {
  (void)uvcoll::init();
  const int before = support::count_descriptors();
  rlimit original{};
  ::getrlimit(RLIMIT_NOFILE, &original);
  for (rlim_t most = 3; most != 20; ++most) {
    const rlimit limit{most, original.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &limit);
    report(std::to_string(most), [] { return uvcoll::init().all_reduce(1).get(); });
    ::setrlimit(RLIMIT_NOFILE, &original);
  }
  say("leaked", std::to_string(support::count_descriptors() - before));
}

void many_barriers() {
  Comm comm = uvcoll::init();
  for (int i = 0; i != 100; ++i) comm.barrier().get();
}

void start_no_thread() {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, std::size_t{1} << 60U);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
  report("init", [] { return uvcoll::init().world(); });
  report("again", [] { return uvcoll::init({.progress = uvcoll::Progress::caller}).world(); });
}

}  // namespace
}  // namespace guest

int main(int argc, char** argv) try {
  using namespace guest;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "exit_in_malloc") return exit_in_malloc(words.at(1), words.at(2)), 0;
  if (words.size() == 3) return run_cell(words[0], words[1], words[2]), 0;
  if (words.at(0) == "sum_and_print") return sum_and_print();
  const std::map<std::string, void (*)()> scenarios{
      {"sum_until_signalled", sum_until_signalled},
      {"exit_in_handler_and_join_waiter", exit_in_handler_and_join_waiter},
      {"exit_after_last_call", exit_after_last_call},
      {"exit_while_main_idles", [] { exit_on_worker(false); }},
      {"exit_while_main_waits", [] { exit_on_worker(true); }},
      {"exit_and_join_waiter", exit_and_join_waiter},
      {"exit_while_two_jobs_close", exit_while_two_jobs_close},
      {"exit_while_connecting", exit_while_connecting},
      {"join_on_worker_during_exit", join_on_worker_during_exit},
      {"fork_during_first_use", fork_during_first_use},
      {"signal_child_of_continuation", signal_child_of_continuation},
      {"die_and_leave_child", die_and_leave_child},
      {"run_out_of_descriptors", run_out_of_descriptors},
      {"many_barriers", many_barriers},
      {"start_no_thread", start_no_thread}};
  scenarios.at(words[0])();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 9;
}
