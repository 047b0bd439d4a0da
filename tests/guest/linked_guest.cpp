// A shared object that uses the library before `main`. It sets a log handler then, and with
// EARLY=job it joins too. The loader ends such an object at exit much as it would unload it.

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <thread>
#include <uvcoll/uvcoll.hpp>

namespace {

/// Older than the job, so its thread's call must have failed by the time that it is joined.
std::jthread& waiter() {
  static std::jthread thread;
  return thread;
}

uvcoll::Comm& comm() {
  static auto& never_destroyed = *new uvcoll::Comm(uvcoll::init());
  return never_destroyed;
}

void wait_in_vain() {
  try {
    comm().recv<int>(0, /*tag=*/1).get();
  } catch (const uvcoll::PeerError&) {
    std::cout << "waiter: released\n";
  }
}

/// As early as the library's own constructors.
[[gnu::constructor(101)]] void begin_early() {
  waiter();
  uvcoll::set_log_handler([](uvcoll::LogLevel, std::string_view) {});
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (std::getenv("EARLY") == std::string_view("job")) comm().all_reduce(1).get();
}

}  // namespace

extern "C" int leave_rank_0_waiting(int status) try {
  comm().barrier().get();
  if (comm().rank() == 1) {
    waiter() = std::jthread(wait_in_vain);
    comm().recv<int>(0).get();
    return status;
  }
  (void)comm().send(std::vector{0}, 1);
  return comm().all_reduce(1).get();
} catch (const uvcoll::PeerError& error) {
  const std::string_view text = error.what();
  std::cout << "after: " << text.substr(0, text.find('\n')) << '\n';
  return 0;
}
