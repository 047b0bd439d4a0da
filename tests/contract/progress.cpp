// Who advances calls: the library's thread, several of the caller's, or the application's loop.

#include <uv.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <thread>

#include "contract/harness.hpp"
#include "support/catch.hpp"
#include "support/exchange.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;
using Ints = std::vector<int>;

void await(const std::atomic<bool>& flag) {
  while (!flag) std::this_thread::sleep_for(200us);
}

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

Task<> repeat_barrier(Comm& comm, int rounds, std::atomic<bool>& done) {
  for (int i = 0; i != rounds; ++i) co_await comm.barrier();
  done = true;
}

TEST_CASE("threads: calls finish while no rank calls the library") {
  check(3, [](Comm& comm, Probe& probe) {
    for (const std::size_t count : {1UL, MiB}) {
      // The second time, the library's thread has had time to fall fast asleep.
      for (const auto pause : {0ms, 30ms}) {
        std::this_thread::sleep_for(pause);
        Ints buffer(count, 1);
        std::atomic<bool> done = false;
        auto pending = comm.all_reduce_into(buffer, buffer).then([&] { done = true; });
        await(done);
        probe.equal(buffer, Ints(count, 3));
      }
    }
    std::atomic<bool> done = false;
    const Task<> task = repeat_barrier(comm, 20, done);
    await(done);
  });
}

TEST_CASE("threads: a rank that has only posted holds up nobody") {
  check(2, [](Comm& comm, Probe& probe) {
    const int peer = 1 - comm.rank();
    auto sum = comm.all_reduce(Ints(MiB, 1));
    auto message = comm.recv<int>(peer);
    auto sent = comm.send(Ints(MiB, 4), peer);
    if (comm.rank() == 0) probe.await(0);
    probe.equal(sum.get(), Ints(MiB, 2));
    probe.equal(message.get(), Ints(MiB, 4));
    sent.get();
    probe.signal(0);
  });
}

/// Takes turns at every way to wait, and notes if two continuations ever run at once.
int work_on_own_group(Comm& group, std::atomic<int>& running, std::atomic<bool>& overlapped) {
  const auto alone = [&](const Ints& sums) {
    if (++running != 1) overlapped = true;
    std::this_thread::yield();
    --running;
    return sums.back();
  };
  int total = 0;
  for (int i = 0; i != 60; ++i) {
    auto sums = group.all_reduce(Ints(i % 10 == 0 ? 50'000 : 3, i));
    if (i % 5 == 1) sums.wait();
    auto last = sums.then(alone);
    while (i % 5 == 2 && !last.ready()) std::this_thread::yield();
    while (i % 5 == 3 && !last.wait_for(100us)) group.poll();
    total += last.get();
  }
  return total;
}

TEST_CASE("threads: each posts and waits on a group of its own and continuations take turns") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    std::atomic<int> running = 0;
    std::atomic<bool> overlapped = false;
    {
      std::array<std::jthread, 3> threads;
      for (std::jthread& thread : threads) {
        thread = std::jthread([&, split = comm.split(0, 0)]() mutable {
          Comm group = split.get();
          probe.equal(work_on_own_group(group, running, overlapped), 59 * 60);
        });
      }
    }
    probe.holds(!overlapped);
  });
}

TEST_CASE("threads: several trade messages on one group while another waits for a collective") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    const int peer = 1 - comm.rank();
    const auto trade = [&](int tag) {
      bool intact = true;
      for (int i = 0; i != 50; ++i) {
        const Ints message(i % 10 == 0 ? 30'000 : 2, (100 * tag) + i);
        auto sent = comm.send_from(message, peer, tag);
        intact &= comm.recv<int>(peer, tag).get() == message;
      }
      probe.holds(intact);
    };
    std::jthread waiter;
    const auto start_waiter = [&] {
      waiter = std::jthread([&, sum = comm.all_reduce(1)]() mutable { probe.equal(sum.get(), 2); });
    };
    if (comm.rank() == 0) start_waiter();
    {
      const std::array traders{std::jthread(trade, 0), std::jthread(trade, 1),
                               std::jthread(trade, 2)};
    }
    if (comm.rank() == 1) start_waiter();
  });
}

TEST_CASE("threads: one wakes another that sleeps on a message from its own rank") {
  check_with_and_without_thread(1, [](Comm& comm, Probe& probe) {
    const std::jthread echo([&] {
      for (int i = 0; i != 20; ++i) comm.send(comm.recv<int>(0, 0).get(), 0, 1).get();
    });
    for (int i = 0; i != 20; ++i) {
      std::this_thread::sleep_for(i % 4 * 1ms);
      comm.send(Ints{i}, 0, 0).get();
      probe.equal(comm.recv<int>(0, 1).get(), {i});
    }
  });
}

Task<> compute_until(Comm& comm, std::atomic<int>& rounds, const std::atomic<bool>& stop) {
  for (; !stop; ++rounds) {
    co_await comm.barrier();
    std::this_thread::sleep_for(200us);
  }
}

TEST_CASE("threads: a busy task does not starve then on a ready future") {
  check_once(1, {}, [](Comm& comm, Probe& probe) {
    std::atomic<int> rounds = 0;
    std::atomic<bool> stop = false;
    const Task<> task = compute_until(comm, rounds, stop);
    Comm group = comm.split(0, 0).get();
    int prompt = 0;
    // Counted in the task's rounds. A try is lost only if this thread is descheduled before it
    // asks.
    for (int tries = 0; tries != 40; ++tries) {
      for (const int seen = rounds; rounds < seen + 2;) std::this_thread::sleep_for(100us);
      auto ready = group.barrier();
      const int before = rounds;
      prompt += ready.then([&] { return rounds - before <= 1 ? 1 : 0; }).get();
    }
    stop = true;
    probe.holds(prompt >= 30);
  });
}

TEST_CASE("threads: continuations of two worlds of one may nest") {
  check_once(1, {}, [](Comm& comm, Probe& probe) {
    Comm other = init({});
    const auto innermost = [&] { return comm.all_reduce(1); };
    auto ready = comm.barrier();
    const auto middle = [&] { return ready.then(innermost); };
    auto others = other.barrier();
    probe.equal(comm.barrier().then([&] { return others.then(middle); }).get(), 1);
  });
}

TEST_CASE("threads: a continuation may destroy the last Comm") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    if (comm.rank() == 1) probe.await(0);
    auto sum = comm.all_reduce(1);
    auto last = sum.then([owned = std::move(comm)](int two) mutable {
      Comm dying = std::move(owned);
      return dying.all_reduce(two);
    });
    probe.signal(0);
    probe.equal(last.get(), 4);
  });
}

TEST_CASE("Progress::caller starts no thread and advances only in waits and polls") {
  check(2, {.progress = Progress::caller}, [](Comm& comm, Probe& probe) {
    std::atomic<bool> done = false;
    const Task<> task = repeat_barrier(comm, 3, done);
    std::this_thread::sleep_for(10ms);
    probe.holds(!done);
    while (!done) comm.poll();
    auto sums = comm.all_reduce(Ints(MiB, 1));
    while (!sums.ready()) std::this_thread::yield();
    probe.equal(sums.get(), Ints(MiB, 2));
  });
  // Counted around `init`, since a sanitizer has threads of its own.
  check_once(1, {.progress = Progress::caller}, [](Comm&, Probe& probe) {
    const std::ptrdiff_t before = thread_count();
    Comm alone = init({.progress = Progress::caller});
    probe.equal(alone.all_reduce(Ints(MiB, 1)).get(), Ints(MiB, 1));
    probe.equal(thread_count(), before);
    const Comm threaded = init({});
    probe.holds(thread_count() > before);
  });
}

/// An application's loop, with a timer.
class Application {
 public:
  Application() {
    uv_loop_init(&loop_);
    uv_timer_init(&loop_, &timer_);
    timer_.data = this;
  }

  uv_loop_t* loop() { return &loop_; }
  Comm join() { return init({.loop = &loop_}); }
  void run() { uv_run(&loop_, UV_RUN_DEFAULT); }
  void run_once() { uv_run(&loop_, UV_RUN_NOWAIT); }
  [[nodiscard]] bool alive() const { return uv_loop_alive(&loop_) != 0; }

  /// Calls `tick` every millisecond for as long as it returns true.
  void repeat(std::function<bool()> tick) {
    tick_ = std::move(tick);
    const auto on_time = [](uv_timer_t* timer) {
      if (!static_cast<Application*>(timer->data)->tick_()) uv_timer_stop(timer);
    };
    uv_timer_start(&timer_, on_time, 1, 1);
  }

  int closing_handles() {
    int count = 0;
    const auto add = [](uv_handle_t* handle, void* sum) {
      *static_cast<int*>(sum) += uv_is_closing(handle);
    };
    uv_walk(&loop_, add, &count);
    return count;
  }

  /// Zero if no handle is left.
  int close() {
    uv_close(reinterpret_cast<uv_handle_t*>(&timer_), nullptr);
    run();
    return uv_loop_close(&loop_);
  }

 private:
  uv_loop_t loop_{};
  uv_timer_t timer_{};
  std::function<bool()> tick_;
};

Task<int> add_messages(Comm& comm, int count) {
  int total = 0;
  for (int i = 0; i != count; ++i) {
    const Ints message = co_await comm.recv<int>(0);
    total += co_await comm.all_reduce(message.back());
  }
  co_return total;
}

TEST_CASE("the application's loop runs tasks between its timers and only while calls are pending") {
  Application application;
  const std::ptrdiff_t threads = thread_count();
  Comm comm = application.join();
  CHECK(!application.alive());

  int total = 0;
  auto task = add_messages(comm, 5).then([&](int sum) { total = sum; });
  CHECK(application.alive());
  int ticks = 0;
  application.repeat([&] {
    (void)comm.send(Ints(++ticks % 2 == 0 ? 1 : MiB, 10), 0);
    return ticks != 5;
  });
  application.run();
  CHECK(total == 50);
  CHECK(thread_count() <= threads);
  CHECK(application.close() == 0);
}

TEST_CASE("a callback of the application's loop may wait") {
  Application application;
  Comm comm = application.join();
  int total = 0;
  application.repeat([&] {
    auto task = add_messages(comm, 1);
    comm.send(Ints(MiB, 3), 0).get();
    total += task.get();
    return total != 9;
  });
  application.run();
  CHECK(total == 9);
  CHECK(application.close() == 0);
}

Task<> own_and_drop(Comm comm, int& result) { result = co_await comm.all_reduce(8); }

TEST_CASE("the application's loop ends after a task destroys its Comm") {
  Application application;
  int result = 0;
  const Task<> task = own_and_drop(application.join(), result);
  application.run();
  CHECK(result == 8);
  CHECK(application.close() == 0);
}

TEST_CASE("threads: a worker's wait goes on when the application's loop stands still") {
  check_once(2, {}, [](Comm& given, Probe& probe) {
    Application application;
    Comm comm =
        connect(given.rank(), 2, support::exchange_over(given), {.loop = application.loop()});
    for (int round = 1; round != 4000; ++round) {
      if (comm.rank() == 1) {
        probe.await(0, round);
        comm.send(Ints{round}, 0).get();
        continue;
      }
      auto message = comm.recv<int>(1);
      const std::jthread worker([&] { probe.equal(message.get(), {round}); });
      // In some round the worker falls asleep just as the loop takes its last turn.
      const auto until = std::chrono::steady_clock::now() + (round * 200ns);
      while (std::chrono::steady_clock::now() < until) {
        comm.poll();
        application.run_once();
      }
      probe.signal(0);
    }
    comm.close().get();
    probe.equal(application.close(), 0);
  });
}

TEST_CASE("threads: the application's loop sleeps while a worker waits") {
  check_once(2, {}, [](Comm& given, Probe& probe) {
    Application application;
    Comm comm =
        connect(given.rank(), 2, support::exchange_over(given), {.loop = application.loop()});
    if (comm.rank() == 1) {
      probe.await(0);
      comm.send(Ints{7}, 0).get();
    } else {
      auto message = comm.recv<int>(1);
      const std::jthread worker([&] { probe.equal(message.get(), {7}); });
      std::this_thread::sleep_for(50ms);  // So that the worker sleeps first.
      const auto until = std::chrono::steady_clock::now() + 200ms;
      int turns = 0;
      for (; std::chrono::steady_clock::now() < until; ++turns) {
        uv_run(application.loop(), UV_RUN_ONCE);
      }
      probe.signal(0);
      probe.holds(turns < 1000);  // A slow machine takes fewer.
    }
    comm.close().get();
    probe.equal(application.close(), 0);
  });
}

TEST_CASE("threads: only the thread of the application's loop touches that loop") {
  Application application;
  std::optional<Comm> comm = application.join();
  (void)comm->recv<int>(0);
  std::jthread([&] { comm.reset(); }).join();
  // Had the other thread closed the library's handles, they would be closing now.
  CHECK(application.closing_handles() == 0);
  CHECK(application.close() == 0);
}

}  // namespace
}  // namespace contract
