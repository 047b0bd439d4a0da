#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "guest/guest.hpp"

namespace guest {
namespace {

using namespace std::chrono_literals;
using Act = std::function<void()>;

int sum(Job& job) {
  return job.comm->all_reduce(1, [](int a, int b) { return a + b; }).get();
}

void sum_first(Job& job) {
  report("call", [&] { return sum(job); });
}

void in_reduction(Job& job, const Act& act) {
  const auto add = [&act, first = true](int a, int b) mutable {
    if (std::exchange(first, false)) act();
    return a + b;
  };
  report("call", [&] { return job.comm->all_reduce(1, add).get(); });
}

/// Gives a future that is ready only after its continuation has been attached.
uvcoll::Future<void> in_continuation(Job& job, const Act& act) {
  auto done = job.comm->recv<int>(1, /*tag=*/3).then([&act](const auto&) { act(); });
  (void)job.comm->send(std::vector{0}, 1, /*tag=*/3);
  return done;
}

uvcoll::Task<> in_task(uvcoll::Comm& comm, const Act& act) {
  co_await comm.send(std::vector<int>(1), 1, /*tag=*/3);
  act();
}

void on_signal(const Act& act) {
  static const Act* handler = nullptr;
  handler = &act;
  (void)std::signal(SIGUSR1, [](int) {
    const int interrupted_error = errno;
    (*handler)();
    errno = interrupted_error;
  });
}

void in_handler_above_call(Job& job, const Act& act) {
  on_signal(act);
  in_reduction(job, [] {
    sigset_t wanted;  // The library's thread holds it back.
    ::sigemptyset(&wanted);
    ::sigaddset(&wanted, SIGUSR1);
    ::pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
    (void)std::raise(SIGUSR1);
  });
}

/// Twice in a row, with no switch of threads between.
bool is_asleep(const std::string& task) {
  const auto status = [&] {
    return (std::ostringstream() << std::ifstream(task + "/status").rdbuf()).str();
  };
  const auto switches = [](const std::string& text) { return text.substr(text.find("voluntary")); };
  const std::string before = status();
  std::this_thread::sleep_for(5ms);
  const std::string after = status();
  return after.find("(sleeping)") != std::string::npos && switches(before) == switches(after);
}

void in_handler_above_wait(Job& job, const Act& act) {
  sum_first(job);
  std::atomic<bool> handled = false;
  const Act noted = [&] { handled = true, act(); };
  on_signal(noted);
  auto message = job.comm->recv<int>(1, /*tag=*/3);
  // Held back until the wait is asleep in the kernel, so that it seldom lands under the lock.
  std::thread([waiter = ::pthread_self(), task = "/proc/self/task/" + std::to_string(::getpid())] {
    while (!is_asleep(task)) std::this_thread::sleep_for(1ms);
    ::pthread_kill(waiter, SIGUSR1);
  }).detach();
  report("place", [&] {
    while (!handled) message.wait_for(300ms);
    return 0;
  });
}

void in_log_handler(Job& job, const Act& act) {
  sum_first(job);
  uvcoll::set_log_handler([&act, first = true](uvcoll::LogLevel, std::string_view) mutable {
    if (std::exchange(first, false)) act();
  });
  (void)job.comm->send(std::vector{0}, 1, /*tag=*/3).then([] { throw std::range_error(""); });
  uvcoll::set_log_handler({});
}

}  // namespace

const std::map<std::string, Place>& places() {
  static const auto& all = *new std::map<std::string, Place>{
      {"main", [](Job& job, const Act& act) { sum_first(job), act(); }},
      {"worker", [](Job& job, const Act& act) { sum_first(job), std::thread(act).join(); }},
      {"continuation",
       [](Job& job, const Act& act) {
         sum_first(job);
         report("place", [&] { return in_continuation(job, act).get(), 0; });
       }},
      {"unattended_continuation",
       [](Job& job, const Act& act) {
         sum_first(job);
         std::atomic<bool> started = false;
         const Act noted = [&] { started = true, act(); };
         auto done = in_continuation(job, noted);
         while (!started) std::this_thread::yield();
         report("place", [&] { return done.get(), 0; });
       }},
      {"task",
       [](Job& job, const Act& act) {
         sum_first(job);
         report("place", [&] { return in_task(*job.comm, act).get(), 0; });
       }},
      {"reduction", in_reduction},
      {"handler_above_call", in_handler_above_call},
      {"handler_above_wait", in_handler_above_wait},
      {"log_handler", in_log_handler}};
  return all;
}

}  // namespace guest
