// `Comm::abort`, and what a job that is over gives back.

#include <chrono>
#include <thread>

#include "contract/harness.hpp"
#include "support/catch.hpp"
#include "support/exchange.hpp"
#include "support/resources.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;
using Ints = std::vector<int>;

TEST_CASE("threads: abort fails every call of every rank with the rank and the reason") {
  const Progress progress = GENERATE(Progress::thread, Progress::caller);
  const auto body = [](Comm& comm, Probe& probe) {
    Comm group = comm.split(comm.rank() % 2, 0).get();
    comm.barrier().get();
    probe.signal(1);
    auto message = group.recv<int>(group.rank());
    std::jthread aborter;
    if (comm.rank() == 2) {
      aborter = std::jthread([&] {
        probe.await(1, 3);
        group.abort("bad {batch} 100%");
      });
    }
    const std::string expected = "PeerError: rank 2 aborted the job: bad {batch} 100%";
    const bool pending_failed = error_of([&] { message.get(); }) == expected;
    comm.abort("a later reason");
    if (pending_failed && error_of([&] { comm.barrier().get(); }) == expected) probe.signal(0);
  };
  for (const JobFailure& failure : failures_of(3, {.progress = progress}, body)) {
    CHECK(failure.rank == 2);
    CHECK(failure.signals == 3);
  }
}

TEST_CASE("once abort returns no peer succeeds on what the rank then writes") {
  const auto body = [](Comm& comm, Probe& probe) {
    Ints buffer(100'000, 1);
    if (comm.rank() == 0) {
      auto sent = comm.broadcast_into(buffer, 0);
      comm.abort("");
      buffer.assign(buffer.size(), 2);
      probe.signal(1);
      return;
    }
    probe.await(1);
    const bool failed = error_of([&] { comm.broadcast_into(buffer, 0).get(); }) != "no error";
    if (failed || buffer == Ints(100'000, 1)) probe.signal(0);
  };
  for (const JobFailure& failure : failures_of(2, {.progress = Progress::caller}, body)) {
    CHECK_THAT(failure.cause, contains("rank 0 aborted the job"));
    CHECK(failure.signals == 1);
  }
}

TEST_CASE("threads: the reduction functions of two jobs may abort each other's") {
  check_once(2, {}, [](Comm& comm, Probe& probe) {
    const Exchange exchange = support::exchange_over(comm);
    const Options no_thread{.progress = Progress::caller};
    std::array jobs{connect(comm.rank(), 2, exchange, no_thread),
                    connect(comm.rank(), 2, exchange, no_thread)};
    const auto reduce = [&](std::size_t own) {
      const auto function = [&](int a, int b) {
        probe.signal(0);
        probe.await(0, 4);
        jobs[1 - own].abort("crossed");
        probe.signal(1);
        probe.await(1, 4);
        return a + b;
      };
      probe.mentions(error_of([&] { return jobs[own].all_reduce(1, function).get(); }), "crossed");
    };
    for (Comm& job : jobs) job.all_reduce(1).get();  // Makes the links, which needs the loop.
    {
      const std::jthread other(reduce, 1);
      reduce(0);
    }
    probe.equal(comm.all_reduce(1).get(), 2);
  });
}

TEST_CASE("abort does nothing to a Comm that has closed or has been moved from") {
  check(2, [](Comm& comm, Probe& probe) {
    Comm moved = std::move(comm);
    comm.abort("nobody's");  // NOLINT(bugprone-use-after-move)
    moved.close().get();
    moved.abort("too late");
    probe.equal(error_of([&] { moved.close().get(); }), "no error");
  });
}

TEST_CASE("threads: closing or failing gives everything back while handles and futures live") {
  const Progress progress = GENERATE(Progress::thread, Progress::caller);
  const bool fails = GENERATE(false, true);
  (void)init({});  // libuv keeps one pipe for the life of the process.
  const int before = support::count_descriptors();

  Comm comm = init({.progress = progress});
  Comm group = comm.split(0, 0).get();
  auto sum = comm.all_reduce(4);
  comm.close().get();
  CHECK(support::count_descriptors() > before);
  CHECK((support::has_loop_thread() || progress == Progress::caller));
  CHECK(group.all_reduce(5).get() == 5);
  fails ? group.abort("") : group.close().get();
  CHECK(support::count_descriptors() == before);
  CHECK(support::loop_threads_end());
  CHECK(sum.then([](int four) { return four + 1; }).get() == 5);
}

TEST_CASE("a split that has not been taken keeps its job open") {
  check(2, [](Comm& comm, Probe& probe) {
    auto split = comm.split(0, 0);
    comm.close().get();
    Comm group = split.get();
    probe.equal(group.all_reduce(1).get(), 2);
    group.close().get();
    probe.equal(support::count_shared_mappings(), 0);
    probe.holds(support::loop_threads_end());
  });
}

}  // namespace
}  // namespace contract
