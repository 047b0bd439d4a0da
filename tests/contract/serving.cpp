// What a server needs: recv_any, cancel, wait_any and set_timeout.

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "contract/harness.hpp"
#include "contract/warnings.hpp"
#include "support/catch.hpp"
#include "support/temporary_directory.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t too_large_to_be_eager = 20'000;

TEST_CASE("recv_any gets every message once and each sender's in order") {
  check_with_and_without_thread(4, [](Comm& comm, Probe& probe) {
    constexpr int each = 60;
    const auto message = [](int source, int i) {
      return std::vector(i % 20 == 7 ? too_large_to_be_eager : static_cast<std::size_t>(i % 3),
                         (100 * i) + source);
    };
    Comm reversed = comm.split(0, -comm.rank()).get();
    for (Comm* group : {&comm, &reversed}) {
      for (int i = 0; i != each; ++i) (void)group->send(message(group->rank(), i), 0, 3);
      if (group->rank() != 0) continue;
      std::vector<int> next(world_of(comm));
      std::vector<int> room(too_large_to_be_eager);
      for (int left = each * comm.world(); left != 0; --left) {
        Message<int> got;
        if (left % 2 == 0) {
          got = group->recv_any<int>(3).get();
        } else {
          const auto [source, count] =
              group->recv_any_into(room, 3).then([](Received r) { return r; }).get();
          got = {source, copy_of(std::span(room).first(count))};
        }
        probe.equal(got.values,
                    message(got.source, next.at(static_cast<std::size_t>(got.source))++));
      }
      probe.equal(next, std::vector(world_of(comm), each));
    }
  });
}

TEST_CASE("senders take turns under recv_any, whoever sends with another tag") {
  check_with_and_without_thread(4, [](Comm& comm, Probe& probe) {
    constexpr int rounds = 20;
    if (comm.rank() != 0) {
      for (int i = 0; i != rounds; ++i) comm.send(i, 0).get();
      for (int i = 0; comm.rank() == 3 && i != 3 * rounds; ++i) comm.send(i, 0, 2).get();
      comm.send(true, 0, 1).get();
      return;
    }
    for (int sender = 1; sender != 4; ++sender) probe.holds(comm.recv_value<bool>(sender, 1).get());
    for (int i = 0; i != 3 * rounds; ++i) {
      const Message<int> got = comm.recv_any<int>().get();
      probe.equal(got.source, 1 + (i % 3));
      probe.equal(got.values, {i / 3});
      probe.equal(comm.recv_any<int>(2).get().values, {i});
    }
  });
}

TEST_CASE("with no thread a busy sender does not hide a new one") {
  check(3, {.progress = Progress::caller}, [](Comm& comm, Probe& probe) {
    if (comm.rank() == 2) {
      probe.await(0);
      comm.send(0, 0).get();
    } else if (comm.rank() == 0) {
      probe.signal(0);
      for (int source = 0; source != 2; source = comm.recv_any<int>().get().source)
        (void)comm.send(0, 0);
      probe.signal(1);
    }
    while (probe.signals(1) == 0) comm.poll();
    probe.holds(comm.all_reduce(1).get() == 3);
  });
}

TEST_CASE("a message goes to the receive that was posted first") {
  check(2, [](Comm& comm, Probe& probe) {
    const int peer = 1 - comm.rank();
    auto first = comm.recv_value<int>(peer);
    auto second = comm.recv_any<int>();
    auto other_tag = comm.recv_any<int>(1);
    auto third = comm.recv_value<int>(peer);
    comm.barrier().get();
    for (int i = 1; i <= 3; ++i) comm.send(i, peer).get();
    comm.send(4, peer, 1).get();
    probe.equal(third.get(), 3);
    probe.equal(second.get().values, {2});
    probe.equal(first.get(), 1);
    probe.equal(other_tag.get().values, {4});
  });
}

TEST_CASE("cancel withdraws a receive and its message goes to the next") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    const int peer = 1 - comm.rank();
    int never_written = 7;
    auto named = comm.recv_into(never_written, peer);
    auto any = comm.recv_any<int>();
    auto next = comm.recv_value<int>(peer);
    probe.holds(named.cancel() && any.cancel() && named.ready() && !named.cancel());
    probe.mentions(error_of([&] { return named.get(); }), "CancelledError");
    probe.mentions(error_of([&] { return any.then([](const auto&) {}).get(); }), "CancelledError");
    probe.holds(!named.cancel() && !Future<int>().cancel());

    auto sum = comm.all_reduce(1);
    probe.holds(!sum.cancel() && sum.get() == 2);
    auto sent = comm.send(5, peer);
    next.wait();
    probe.holds(!sent.cancel() && !next.cancel());
    probe.equal(next.get(), 5);
    probe.equal(never_written, 7);
  });
}

TEST_CASE("threads: cancel races with messages and loses none") {
  check(3, [](Comm& comm, Probe& probe) {
    constexpr int each = 300;
    if (comm.rank() != 0) {
      for (int i = 0; i != each; ++i) {
        comm.send(std::vector(i % 50 == 0 ? too_large_to_be_eager : 1, i), 0).get();
        if (i % 8 == 0) std::this_thread::sleep_for(50us);
      }
      return;
    }
    std::vector<int> next(3);
    while (next[1] + next[2] != 2 * each) {
      auto receive = comm.recv_any<int>();
      std::jthread waiter([&] { receive.wait(); });
      const bool withdrawn = receive.cancel();
      waiter.join();
      if (withdrawn) continue;
      const Message<int> got = receive.get();
      probe.equal(got.values.front(), next[static_cast<std::size_t>(got.source)]++);
    }
  });
}

TEST_CASE("recv_any fails once no other rank can send") {
  const auto failures = failures_of(6, {}, [&](Comm& comm, Probe& probe) {
    if (comm.rank() == 0) {
      for (;; probe.signal(0)) comm.recv_any<int>(4).get();
    }
    comm.send(1, 0, 4).get();
  });
  for (const JobFailure& failure : failures) {
    CHECK(failure.signals == 5);
    CHECK_THAT(failure.cause,
               contains("PeerError") && contains("recv_any(tag 4), and no other rank can send"));
  }
  check_once(1, {}, [](Comm& comm, Probe& probe) {
    auto own = comm.recv_any<int>();
    comm.send(1, 0).get();
    probe.equal(own.get().values, {1});
  });
  CHECK_THROWS_WITH(spawn(1, [](Comm& comm) { comm.recv_any<int>().get(); }),
                    contains("no other rank"));
}

TEST_CASE("at a close a recv_any gets what was sent and otherwise fails alone") {
  check(3, {.progress = Progress::caller}, [](Comm& comm, Probe& probe) {
    auto matched = comm.recv_any<int>();
    auto unmatched = comm.recv_any<int>();
    (void)comm.send(std::vector(too_large_to_be_eager, 1), (comm.rank() + 1) % 3);
    comm.close().get();
    probe.equal(matched.get().source, (comm.rank() + 2) % 3);
    probe.mentions(error_of([&] { return unmatched.get(); }), "PeerError");
  });
}

TEST_CASE("a message that does not fit a recv_any or a recv_value is a mismatch") {
  const auto cause = [](auto receive) {
    try {
      spawn(2, [&](Comm& comm) {
        comm.rank() == 0 ? receive(comm) : comm.send<int>({1, 2}, 0).get();
      });
    } catch (const RankError& error) {
      return describe(error.cause());
    }
    return std::string("no error");
  };
  using Receive = void (*)(Comm&);
  CHECK_THAT(cause(Receive([](Comm& comm) { comm.recv_any<float>().get(); })),
             contains("MismatchError: rank 1 sent 2 int32") && contains("float32 from any rank"));
  CHECK_THAT(cause(Receive([](Comm& comm) {
               int one = 0;
               comm.recv_any_into(one).get();
             })),
             contains("at most 1 int32"));
  CHECK_THAT(cause(Receive([](Comm& comm) { comm.recv_value<int>(1).get(); })),
             contains("exactly 1 int32"));
}

TEST_CASE("a server neither times out nor warns while another rank works") {
  check_once(3, {.op_timeout = 100ms, .stall_warning = 50ms}, [](Comm& comm, Probe& probe) {
    Warnings warnings;
    if (comm.rank() == 2) {
      std::this_thread::sleep_for(600ms);
      for (const int server : {0, 1}) comm.send(1, server).get();
    } else {
      probe.equal(comm.recv_any<int>().get().source, 2);
    }
    probe.equal(warnings.text(), "");
    comm.set_timeout({});
  });
}

TEST_CASE("a server warns once every rank waits") {
  check_once(3, {.stall_warning = 50ms}, [](Comm& comm, Probe& probe) {
    Warnings warnings([&] { probe.signal(0); });
    comm.send(1, (comm.rank() + 1) % 3, 8).get();
    auto receive = comm.recv_any<int>(9);
    probe.await(0);
    probe.holds(receive.cancel());
    const auto texts = comm.all_gather(std::vector<char>(1))
                           .then([&](const auto&) { return warnings.text(); })
                           .get();
    if (texts.empty()) return;
    probe.mentions(texts,
                   "rank 1: in recv_any(tag 9), with a message of tag 8 from rank 0 unreceived");
    probe.holds(texts.find("cycle") == std::string::npos);
  });
}

TEST_CASE("set_timeout limits the later calls of one group") {
  const int call = GENERATE(0, 1, 2);
  const auto wait_in_vain = [&](Comm& comm) {
    Comm other = comm.split(0, 0).get();
    if (comm.rank() == 1) return static_cast<void>(comm.recv_any<int>(5).get());
    auto earlier = comm.recv<int>(1, 1);
    comm.set_timeout(60ms);
    auto elsewhere = other.barrier();
    if (earlier.wait_for(250ms)) earlier.get();
    if (call == 0) comm.recv<int>(1, 2).get();
    if (call == 1) comm.recv_any<int>(2).get();
    comm.barrier().get();
  };
  const std::array expected{"recv(from rank 1, tag 2)", "recv_any(tag 2)", "call 2, barrier()"};
  CHECK_THROWS_WITH(spawn(2, wait_in_vain),
                    contains(std::string("waited 60 ms without progress in ") +
                             expected.at(static_cast<std::size_t>(call))));
}

TEST_CASE("a recv_any makes progress also where another receive reads its messages") {
  check_once(2, {}, [](Comm& comm, Probe& probe) {
    constexpr int messages = 30;
    if (comm.rank() == 1) {
      for (int i = 0; i != messages; ++i) std::this_thread::sleep_for(100ms), comm.send(i, 0).get();
      return comm.barrier().get();
    }
    auto standing = comm.recv<int>(1, 9);
    comm.set_timeout(2s);
    std::vector<Future<Message<int>>> all;
    while (all.size() != messages) all.push_back(comm.recv_any<int>());
    probe.equal(when_all(std::move(all)).get().back().values, {messages - 1});
    probe.holds(standing.cancel());
    comm.set_timeout({});
    comm.barrier().get();
  });
}

TEST_CASE("wait_any finds a ready future and spends none") {
  check_with_and_without_thread(3, [](Comm& comm, Probe& probe) {
    if (comm.rank() != 0) {
      comm.send(comm.recv_value<int>(0).get(), 0).get();
      return comm.barrier().get();
    }
    std::vector<Future<int>> futures;
    probe.refuses([&] { return wait_any(futures); }, "no future");
    probe.refuses([&] { comm.set_timeout(-1ms); }, "negative");
    for (const int source : {0, 1, 2}) futures.push_back(comm.recv_value<int>(source));
    for (const int source : {2, 1}) {
      (void)comm.send(10 * source, source);
      probe.equal(wait_any(futures), static_cast<std::size_t>(source));
      probe.equal(futures[wait_any(futures)].get(), 10 * source);
    }
    auto twice = comm.recv_any<int>(2);
    const std::jthread later([&] { std::this_thread::sleep_for(2ms), (void)comm.send(0, 0, 2); });
    probe.equal(wait_any(futures[0], twice, twice), 1U);
    auto sent = comm.send(0, 0, 1);
    probe.equal(wait_any(futures[0], futures[1], sent), 2U);
    comm.barrier().get();
  });
}

TEST_CASE("threads: wait_any mixes jobs with promises and prefers what was ready first") {
  check_with_and_without_thread(1, [](Comm& comm, Probe& probe) {
    Comm other = connect(0, 1, [](const std::string& own) { return std::vector{own}; },
                         {.progress = Progress::caller});
    Promise<int> promise;
    std::vector<Future<int>> futures;
    futures.push_back(promise.get_future());
    futures.push_back(comm.recv_value<int>(0, 1));
    futures.push_back(other.recv_value<int>(0, 2));
    futures.push_back(comm.recv_value<int>(0, 3));
    futures.push_back(comm.recv_value<int>(0, 4));
    const auto expect = [&](int index, const std::function<void()>& event) {
      const std::jthread later([&] { std::this_thread::sleep_for(5ms), event(); });
      probe.equal(futures[wait_any(futures)].get(), index);
    };
    expect(0, [&] { promise.set_value(0); });
    expect(2, [&] { (void)other.send(2, 0, 2); });
    probe.holds(futures[4].cancel());
    (void)comm.send(1, 0, 1);
    futures[1].wait();
    probe.equal(wait_any(futures), 4U);
    futures[4] = {};
    probe.equal(futures[wait_any(futures)].get(), 1);
    comm.barrier()
        .then([&] { probe.refuses([&] { return wait_any(futures); }, "must not wait"); })
        .get();
    expect(3, [&] { (void)comm.send(3, 0, 3); });
    probe.refuses([&] { return wait_any(futures); }, "spent");
  });
}

TEST_CASE("the trace shows recv_any with its source, cancelling and scans") {
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "trace.json";
  // NOLINTBEGIN(concurrency-mt-unsafe)
  ::setenv("UVCOLL_TRACE", path.c_str(), 1);
  spawn(2, [](Comm& comm) {
    comm.recv_any<int>(7).cancel();
    comm.inclusive_scan(1).get();
    comm.rank() == 0 ? static_cast<void>(comm.recv_any<int>(6).get()) : comm.send(1, 0, 6).get();
  });
  ::unsetenv("UVCOLL_TRACE");
  // NOLINTEND(concurrency-mt-unsafe)
  std::stringstream trace;
  trace << std::ifstream(path).rdbuf();
  CHECK_THAT(trace.str(), contains(R"("name":"recv_any")") && contains(R"("args":{"tag":6})") &&
                              contains(R"("args":{"source":1})") &&
                              contains("has been cancelled") &&
                              contains("inclusive_scan(1 int32, sum)"));
}

}  // namespace
}  // namespace contract
