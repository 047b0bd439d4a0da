// Continuations that own their own future or the last `Comm`, or that share a mutex with a poster.

#include <chrono>
#include <memory>
#include <optional>
#include <thread>

#include "contract/harness.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;
using Ints = std::vector<int>;

struct Work {
  Ints values = Ints(1000, 1);
  Future<void> done;
  std::atomic<int>* result = nullptr;
};

void publish(const Work& work) { *work.result = work.values.back(); }

Task<> reduce_and_publish(Comm& comm, std::shared_ptr<Work> work) {
  co_await comm.all_reduce_into(work->values, work->values);
  publish(*work);
}

using Chain = Future<void> (*)(Comm&, const std::shared_ptr<Work>&);
constexpr std::array<Chain, 5> chains{
    [](Comm& comm, const std::shared_ptr<Work>& work) {
      return comm.all_reduce_into(work->values, work->values).then([work] { publish(*work); });
    },
    [](Comm& comm, const std::shared_ptr<Work>& work) {
      auto call = comm.all_reduce_into(work->values, work->values);
      return call.then([work] { publish(*work); }).then([] {}).then([] {});
    },
    [](Comm& comm, const std::shared_ptr<Work>& work) {
      auto call = comm.all_reduce_into(work->values, work->values);
      return call.then([owner = work]() mutable { publish(*std::exchange(owner, nullptr)); });
    },
    [](Comm& comm, const std::shared_ptr<Work>& work) {
      std::vector<Future<void>> parts;
      parts.push_back(chains[0](comm, work));
      return when_all(std::move(parts));
    },
    [](Comm& comm, const std::shared_ptr<Work>& work) -> Future<void> {
      return reduce_and_publish(comm, work);
    }};

TEST_CASE("threads: a continuation may be the last owner of its own future") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    for (std::size_t way = 0; way != chains.size(); ++way) {
      probe.context("way " + std::to_string(way));
      std::atomic<int> result = 0;
      if (comm.rank() == 1) probe.await(way);
      auto work = std::make_shared<Work>();
      work->result = &result;
      work->done = chains[way](comm, work);
      work.reset();
      probe.signal(way);
      while (result == 0) comm.poll();
      probe.equal(result.load(), 2);
      probe.equal(comm.all_reduce(1).get(), 2);
    }
  });
}

TEST_CASE("a continuation that drops a future whose other borrow is unfinished fails the job") {
  Comm comm = init({.progress = Progress::caller});
  auto work = std::make_shared<Work>();
  Ints other(1);
  std::vector<Future<std::size_t>> parts;
  parts.push_back(comm.recv_into(work->values, 0, 0).then([work](std::size_t n) { return n; }));
  parts.push_back(comm.recv_into(other, 0, 1));
  work->done = when_all(std::move(parts)).then([](const auto&) {});
  work.reset();
  (void)comm.send(Ints{1}, 0, 0);
  comm.poll();
  CHECK_THAT(error_of([&] { comm.send(Ints{9}, 0, 1).get(); }), contains("dropped the future"));
  CHECK(other == Ints{0});
}

TEST_CASE("threads: a continuation that posts while its Comm is being destroyed gets an error") {
  for (const Progress progress : {Progress::thread, Progress::caller}) {
    check_once(2, {.progress = progress}, [](Comm& given, Probe& probe) {
      Future<int> again;
      {
        Comm comm = std::move(given);
        if (comm.rank() == 1) probe.await(0), std::this_thread::sleep_for(20ms);
        auto sum = comm.all_reduce(1);
        // Under `Progress::thread` it could, rarely, run before the destructor.
        if (comm.rank() == 0)
          again = sum.then([&](int) { return comm.send(Ints{}, 0); }).then([] { return 0; });
        probe.signal(0);
      }
      if (!again.valid()) return;
      const std::string error = error_of([&] { return again.get(); });
      probe.holds(error == "UsageError: this group has been closed" || error == "no error");
    });
  }
}

TEST_CASE("threads: a job with no thread closes if its Comm dies in another job's continuation") {
  check_once(2, {.progress = Progress::caller}, [](Comm& comm, Probe& probe) {
    Comm other = init({.progress = Progress::caller});
    if (comm.rank() == 1) {
      probe.await(0);
      probe.equal(comm.recv<int>(0).get(), Ints(MiB, 7));
      comm.close().get();
      probe.signal(1);
      return;
    }
    other.barrier()
        .then([last = std::move(comm)]() mutable { (void)last.send(Ints(MiB, 7), 1); })
        .get();
    probe.signal(0);
    probe.await(1);
  });
}

TEST_CASE("threads: a job may start its closing thread while another thread polls it") {
  for (int round = 0; round != 30; ++round) {
    check_once(2, {.progress = Progress::caller}, [](Comm& comm, Probe& probe) {
      comm.barrier().get();
      if (comm.rank() == 1) {
        auto closed = comm.close();
        probe.signal(0);
        return probe.equal(error_of([&] { closed.get(); }), "no error");
      }
      probe.await(0);
      Comm other = init({.progress = Progress::caller});
      std::atomic<int> stage = 0;
      // A poll runs the first of these by itself, and the second just before it enters the loop.
      auto done = comm.recv<int>(0).then([](const Ints&) {}).then([&] {
        for (stage = 1; stage != 2;) std::this_thread::yield();
      });
      (void)comm.send(Ints{}, 0);
      const std::jthread poller([&] {
        while (!done.ready()) std::this_thread::yield();
      });
      while (stage != 1) std::this_thread::yield();
      other.barrier().then([&] { (void)Comm(std::move(comm)), stage = 2; }).get();
    });
  }
}

TEST_CASE("threads: then does not wait for a running continuation and keeps its order") {
  check_once(1, {}, [](Comm& comm, Probe& probe) {
    std::mutex mutex;
    std::unique_lock held(mutex);
    std::atomic<bool> started = false;
    Ints order;
    auto blocked = comm.recv<int>(0).then([&](const Ints&) {
      started = true;
      const std::scoped_lock lock(mutex);
      order.push_back(0);
    });
    (void)comm.send(Ints{}, 0);
    while (!started) std::this_thread::yield();

    std::vector<Future<void>> later;
    for (int i = 1; i != 200; ++i) {
      later.push_back(comm.barrier().then([&, i] { order.push_back(i); }));
      if (i == 100) held.unlock();
    }
    when_all(std::move(later)).get();
    probe.holds(order.size() == 200 && std::ranges::is_sorted(order));
  });
}

Task<> note_start(Comm& comm, bool& started) {
  started = true;
  co_await comm.barrier();
}

TEST_CASE("threads: a task is queued if a continuation waits for its starter") {
  check_once(1, {}, [](Comm& comm, Probe& probe) {
    auto blocked = comm.recv<int>(0).then([&](const Ints&) {
      probe.signal(0);
      probe.await(1);
    });
    (void)comm.send(Ints{}, 0);
    probe.await(0);
    bool started = false;
    Task<> task = note_start(comm, started);
    probe.holds(!started);
    probe.signal(1);
    task.get();
    probe.holds(started);
  });
}

}  // namespace
}  // namespace contract
