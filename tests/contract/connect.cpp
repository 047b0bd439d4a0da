// `connect`, through an exchange and at an address: what it makes, and what it refuses.

#include <algorithm>
#include <barrier>
#include <random>
#include <thread>

#include "contract/harness.hpp"
#include "support/catch.hpp"
#include "support/exchange.hpp"
#include "support/resources.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

/// An exchange among threads, each of which has its own place.
class Table {
 public:
  explicit Table(int places) : texts_(static_cast<std::size_t>(places)), all_here_(places) {}

  Exchange at(int place) {
    return [this, place](const std::string& mine) {
      texts_[static_cast<std::size_t>(place)] = mine;
      all_here_.arrive_and_wait();
      Strings all = texts_;
      all_here_.arrive_and_wait();
      return all;
    };
  }

 private:
  Strings texts_;
  std::barrier<> all_here_;
};

/// What each thread returned, or the error that it threw.
Strings on_threads(int count, const std::function<std::string(int)>& body) {
  Strings results(static_cast<std::size_t>(count));
  std::vector<std::jthread> threads;
  for (int index = 0; std::string & result : results) {
    threads.emplace_back([&body, &result, index = index++] {
      try {
        result = body(index);
      } catch (...) {
        result = describe(std::current_exception());
      }
    });
  }
  threads.clear();
  return results;
}

std::string sum_and_close(Comm comm, int value = 1) {
  const int sum = comm.all_reduce(value).get();
  comm.close().get();
  return std::to_string(sum);
}

/// On loopback the port only names a Unix socket, so it need differ from other tests' alone.
Rendezvous unused_address(const std::string& host = "localhost") {
  static std::random_device random;
  return {host + ':' + std::to_string(1 + (random() % UINT16_MAX))};
}

int open_descriptors() {
  // From their first use on, libuv keeps a pipe.
  (void)connect(0, 1, [](const std::string& mine) { return Strings{mine}; });
  return support::count_descriptors();
}

void check_all_mention(const Strings& results, const std::string& part) {
  for (const std::string& result : results) CHECK_THAT(result, contains(part));
}

/// Three ranks connect, and rank 1 has `spoil` applied to what it gets in one round.
Strings connect_spoiling(int round, const std::function<void(Strings&)>& spoil) {
  const auto before = open_descriptors();
  Table table(3);
  std::array<int, 3> calls{};
  Strings results = on_threads(3, [&](int rank) {
    const Comm comm = connect(rank, 3, [&](const std::string& mine) {
      Strings all = table.at(rank)(mine);
      if (++calls.at(static_cast<std::size_t>(rank)) == round && rank == 1) spoil(all);
      return all;
    });
    return "joined";
  });
  CHECK(calls == std::array{2, 2, 2});
  if (round == 1) CHECK(open_descriptors() == before);
  return results;
}

TEST_CASE("connect makes jobs of processes through an exchange, on every transport") {
  check_once(3, {}, [](Comm& comm, Probe& probe) {
    std::vector<Comm> jobs;
    for (const Transport transport : {Transport::shm, Transport::pipe, Transport::tcp}) {
      jobs.push_back(
          connect(comm.rank(), 3, support::exchange_over(comm), {.transport = transport}));
    }
    for (int value = 0; Comm & job : jobs) {
      ++value;
      probe.equal(sum_and_close(std::move(job), value), std::to_string(3 * value));
    }
  });
}

TEST_CASE("connect meets again and again at one address, whichever process is rank 0") {
  const Rendezvous where = unused_address();
  check_once(3, {}, [&](Comm& comm, Probe& probe) {
    for (int round = 0; round != 30; ++round) {
      probe.equal(sum_and_close(connect((comm.rank() + round) % 3, 3, where), round),
                  std::to_string(3 * round));
    }
  });
}

TEST_CASE("connect keeps apart jobs whose ranks are all threads, and leaves nothing open") {
  const auto before = open_descriptors();
  std::array<Table, 2> tables{Table(2), Table(2)};
  const std::array addresses{unused_address(" 127.0.0.1"), unused_address("[::1]")};
  for (int round = 0; round != 5; ++round) {
    const Strings sums = on_threads(8, [&](int thread) {
      const auto job = static_cast<std::size_t>(thread / 2);
      const int rank = thread % 2;
      return sum_and_close(job < 2 ? connect(rank, 2, tables.at(job).at(rank))
                                   : connect(rank, 2, addresses.at(job - 2)),
                           thread);
    });
    CHECK(sums == Strings{"1", "1", "5", "5", "9", "9", "13", "13"});
  }
  CHECK(open_descriptors() == before);
}

TEST_CASE("the failure of one job of processes leaves the others alone") {
  const Rendezvous where = unused_address();
  check_once(3, {}, [&](Comm& comm, Probe& probe) {
    const auto next_job = [&] { return connect(comm.rank(), 3, where); };
    std::array jobs{next_job(), next_job(), next_job()};
    auto before = jobs[2].all_reduce(std::vector<int>(MiB, 1));
    if (comm.rank() == 1) jobs[0].abort("the first");
    probe.mentions(error_of([&] { jobs[0].barrier().get(); }), "rank 1 aborted the job: the first");
    const auto differ = [&] { return jobs[1].all_reduce(std::vector<int>(rank_of(comm))).get(); };
    probe.mentions(error_of(differ), "MismatchError");
    probe.equal(before.get(), std::vector<int>(MiB, 3));
    probe.equal(sum_and_close(std::move(jobs[2]), 5), "15");
  });
}

TEST_CASE("connect gives the exchange short printable texts, on the caller's thread") {
  const auto caller = std::this_thread::get_id();
  const auto exchange = [&](const std::string& mine) {
    CHECK(std::this_thread::get_id() == caller);
    CHECK(mine.size() <= 768);
    CHECK(std::ranges::all_of(mine, [](char c) { return c > ' ' && c <= '~'; }));
    return Strings{mine};
  };
  CHECK(sum_and_close(connect(0, 1, exchange)) == "1");
  CHECK(sum_and_close(connect(0, 1, unused_address())) == "1");
}

TEST_CASE("what an exchange throws reaches the caller of connect unchanged") {
  const auto before = open_descriptors();
  for (const int round : {1, 2}) {
    const auto throwing = [round](const auto& error) {
      return [error, left = round](const std::string& mine) mutable {
        if (--left == 0) throw error;
        return Strings{mine};
      };
    };
    CHECK_THROWS_AS(connect(0, 1, throwing(std::bad_cast())), std::bad_cast);
    CHECK(error_of([&] { return connect(0, 1, throwing(DeadlockError("its own"))); }) ==
          "DeadlockError: its own");
  }
  CHECK(open_descriptors() == before);
}

TEST_CASE("connect at an address takes the longest timeouts, on threads") {
  const Rendezvous where = unused_address();
  constexpr auto longest = std::chrono::milliseconds::max();
  const auto join = [&](int rank) {
    return sum_and_close(connect(rank, 2, where, {.host_timeout = longest}), 1);
  };
  CHECK(on_threads(2, join) == Strings{"2", "2"});
}

TEST_CASE("connect refuses bad arguments at once") {
  const Exchange never = [](const std::string&) -> Strings { throw std::logic_error("called"); };
  for (const auto& bad : {std::pair(2, 2), {-1, 2}, {0, 0}, {0, -1}, {0, 5000}}) {
    const std::string expected = "UsageError: connect: there is no rank " +
                                 std::to_string(bad.first) + " of " + std::to_string(bad.second);
    check_all_mention({error_of([&] { return connect(bad.first, bad.second, never); }),
                       error_of([&] { return connect(bad.first, bad.second, unused_address()); })},
                      expected);
  }
  CHECK(error_of([] { return connect(0, 1, Exchange()); }) ==
        "UsageError: connect: the Exchange is empty");
  for (const char* address :
       {"", "localhost", "localhost:", ":1", "localhost:0", "localhost:65536", "localhost:1x",
        "::1:1", "[::1]", "[localhost]:1", "local host:1", "tcp://localhost:1", "127.0.0.256:1"}) {
    CHECK_THAT(error_of([&] { return connect(0, 2, Rendezvous{address}); }),
               contains("UsageError: connect: Rendezvous::address is \"" + std::string(address)));
  }
  CHECK_THAT(error_of([] { return connect(0, 2, Rendezvous{"localhost:1", "", "none0"}); }),
             contains("UsageError: connect: Rendezvous::interface: \"none0\" is not one of"));
}

TEST_CASE("connect names ranks and worlds that disagree to all threads") {
  struct Case {
    std::array<int, 3> ranks;
    std::array<int, 3> worlds;
    const char* cause;
  };
  const Case bad = GENERATE(Case{{0, 1, 1}, {3, 3, 3}, "two processes are both rank 1"},
                            Case{{0, 1, 2}, {3, 3, 4}, "has a world size of"});
  const Rendezvous where = unused_address();
  Table table(3);
  const auto connect_all = [&](const auto& means) {
    return on_threads(3, [&](int place) {
      const auto index = static_cast<std::size_t>(place);
      const std::string error = error_of(
          [&] { return connect(bad.ranks.at(index), bad.worlds.at(index), means(place)); });
      return error + ", then " + sum_and_close(connect(place, 3, means(place)));
    });
  };
  for (const Strings& results : {connect_all([&](int place) { return table.at(place); }),
                                 connect_all([&](int) -> const Rendezvous& { return where; })}) {
    for (const char* part : {"MismatchError: connect: ", bad.cause, ", then 3"}) {
      check_all_mention(results, part);
    }
  }
}

TEST_CASE("connect tells both of two threads that are rank 0 at one address") {
  const Rendezvous where = unused_address();
  check_all_mention(on_threads(2, [&](int) { return sum_and_close(connect(0, 2, where)); }),
                    "MismatchError: connect: duplicate rank");
}

TEST_CASE("connect at an address names its own settings in errors") {
  Rendezvous where = unused_address();
  const Options hasty{.join_timeout = 50ms};
  CHECK_THAT(error_of([&] { return connect(0, 2, where, hasty); }),
             contains("TimeoutError: connect: rank 1 of 2 did not come within 50 ms"));
  CHECK_THAT(error_of([&] { return connect(1, 2, where, hasty); }),
             contains("TimeoutError: connect: rank 1 could not reach rank 0"));
  where.token = "one";
  const Strings results = on_threads(2, [&](int rank) {
    std::string error;
    if (rank == 1) error = error_of([&] { return connect(1, 2, {where.address, "another"}); });
    return error + sum_and_close(connect(rank, 2, where));
  });
  CHECK(results[0] == "2");
  CHECK_THAT(results[1], contains("give every rank the same Rendezvous::token"));
}

TEST_CASE("connect names what is wrong with the strings that one of its threads gets") {
  Strings earlier;
  connect_spoiling(1, [&](Strings& all) { earlier = all; });
  using Spoiler = std::pair<std::function<void(Strings&)>, const char*>;
  for (const auto& [spoil, cause] : std::initializer_list<Spoiler>{
           {[](Strings& all) { all.clear(); }, "returned 0 strings for a world of 3"},
           {[](Strings& all) { all.emplace_back(); }, "returned 4 strings for a world of 3"},
           {[](Strings& all) { all[2] = "\x1b[2J"; }, R"(junk for rank 2: "\x1b[2J")"},
           {[](Strings& all) { all[2].pop_back(); }, "junk for rank 2"},
           {[](Strings& all) { all[0].resize(1000); }, "junk for rank 0"},
           {[](Strings& all) { std::swap(all[0], all[2]); }, "in the order of the ranks"},
           {[&](Strings& all) { all = earlier; }, "stale"}}) {
    const Strings results = connect_spoiling(1, spoil);
    check_all_mention(results, cause);
    CHECK_THAT(results[0], contains("PeerError: connect: rank 1 could not join"));
    CHECK_THAT(connect_spoiling(2, spoil)[1], contains(cause));
  }
  check_all_mention(connect_spoiling(1, [&](Strings& all) { all[2] = earlier[2]; }), "stale");
}

TEST_CASE("connect does not show the secret that junk holds to any of its threads") {
  std::string nonce;
  const Strings results = connect_spoiling(
      1, [&](Strings& all) { all[0] = nonce = all[0].substr(all[0].rfind(',') + 1); });
  check_all_mention(results, "junk for rank 0");
  for (const std::string& result : results) CHECK_THAT(result, !contains(nonce.substr(0, 8)));
}

}  // namespace
}  // namespace contract
