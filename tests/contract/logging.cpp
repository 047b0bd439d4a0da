// The log handler, and the warning about two posters in one group.

#include <chrono>
#include <optional>
#include <stdexcept>
#include <thread>

#include "contract/harness.hpp"
#include "contract/warnings.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;

TEST_CASE("threads: the log handler may call the library and throw but not wait") {
  for (const Progress progress : {Progress::thread, Progress::caller}) {
    check_once(1, {.progress = progress, .stall_warning = 1ms}, [](Comm& comm, Probe& probe) {
      auto never = comm.recv<int>(0, 1);
      Warnings warnings([&] {
        probe.refuses([&] { never.wait(); }, "must not wait");
        (void)comm.send(std::vector{7}, 0);
      });
      probe.equal(comm.recv<int>(0).get(), {7});
      while (warnings.count == 0) std::this_thread::yield();
      probe.holds(warnings.text().starts_with("[rank 0] rank 0 has waited"));

      set_log_handler([&](LogLevel, std::string_view) {
        (void)comm.send(std::vector{8}, 0, 1);
        throw std::range_error("from the handler");
      });
      probe.equal(never.get(), {8});
    });
  }
}

Task<> await_event(Comm& /*comm*/, Future<void> event) { co_await event; }

TEST_CASE("threads: a task's destructor warns when it waits long for a promise") {
  Comm comm = init({.stall_warning = 5ms});
  Promise<> event;
  Warnings warnings([&] { event.set_value(); });
  (void)await_event(comm, event.get_future());
  CHECK_THAT(warnings.text(), contains("perhaps for a Promise"));
}

Task<> post_twice(Comm& comm, std::vector<Future<int>>& sums) {
  sums.push_back(comm.all_reduce(1));
  co_await comm.send(std::vector<int>(1), comm.rank());
  sums.push_back(comm.all_reduce(1));
}

/// Rank 0 runs `post` while rank 1 holds back, so that nothing finishes. Gives its warnings.
using Posting = void (*)(Comm&, std::vector<Future<int>>&);
void expect_warnings(int expected, Posting post) {
  check_once(2, {}, [&](Comm& comm, Probe& probe) {
    Warnings warnings;
    std::vector<Future<int>> sums;
    if (comm.rank() == 0) post(comm, sums);
    comm.rank() == 0 ? probe.signal(0) : probe.await(0);
    if (comm.rank() == 0) {
      comm.send(std::vector{sums.size()}, 1).get();
      probe.equal(warnings.count.load(), expected);
      if (expected != 0) probe.mentions(warnings.text(), "unfinished collectives in one group");
    } else {
      for (auto count = comm.recv<std::size_t>(0).get()[0]; count != 0; --count) {
        sums.push_back(comm.all_reduce(1));
      }
    }
    when_all(std::move(sums)).get();
  });
}

Future<void> soon(Comm& comm) { return comm.send(std::vector{0}, comm.rank()); }

TEST_CASE("threads: unfinished collectives of two posters in one group get one warning") {
  expect_warnings(1, [](Comm& comm, std::vector<Future<int>>& sums) {
    for (int i = 0; i != 3; ++i) {
      soon(comm).then([&] { sums.push_back(comm.all_reduce(1)); }).get();
      sums.push_back(comm.all_reduce(1));
    }
  });
  expect_warnings(1, [](Comm& comm, std::vector<Future<int>>& sums) {
    sums.push_back(comm.all_reduce(1));
    const std::jthread other([&] { sums.push_back(comm.all_reduce(1)); });
  });
  expect_warnings(1, [](Comm& comm, std::vector<Future<int>>& sums) {
    for (int i = 0; i != 2; ++i) post_twice(comm, sums).get();
  });
}

TEST_CASE("threads: one thread or chain or task may have many unfinished collectives") {
  expect_warnings(0, [](Comm& comm, std::vector<Future<int>>& sums) {
    const auto post = [&] { sums.push_back(comm.all_reduce(1)); };
    soon(comm).then(post).then(post).get();
  });
  expect_warnings(0, [](Comm& comm, std::vector<Future<int>>& sums) {
    for (int i = 0; i != 2; ++i) sums.push_back(comm.all_reduce(1));
    soon(comm).then([&] { return soon(comm); }).get();  // Messages have no common order.
    post_twice(comm, sums).get();
  });
}

}  // namespace
}  // namespace contract
