// Jobs under `spawn` that go on without a rank. Each rank returns what it saw, as text.

#include <uv.h>

#include <algorithm>
#include <csignal>
#include <memory_resource>
#include <numeric>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "faults/fault.hpp"
#include "support/exchange.hpp"
#include "support/resources.hpp"

namespace fault {
namespace {

using Reports = std::vector<std::string>;

Options surviving(Options options = {}) {
  options.survive = true;
  options.run_timeout = 200s;
  return options;
}

Reports reports_of(int world, const Options& options,
                   const std::function<std::string(Comm&)>& body) {
  return spawn(world, body, options);
}

void die_if(bool condition) {
  if (condition) (void)std::raise(SIGKILL);
}

/// What `action` throws, which must be an `Expected`.
template <class Expected>
std::string thrown_by(const std::function<void()>& action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  throw std::logic_error("nothing was thrown");
}

std::string await_loss(Comm& comm) {
  return thrown_by<PeerError>([&] { comm.barrier().get(); });
}

/// "1 of 0 2", for rank 1 of a group whose ranks began as 0 and 2.
std::string place_in(Comm& comm) {
  std::string text = std::to_string(comm.rank()) + " of";
  for (const int origin : comm.all_gather(comm.origin()).get())
    text += ' ' + std::to_string(origin);
  return text;
}

std::string place_after_regroup(Comm& comm) {
  comm = comm.regroup().get();
  return place_in(comm);
}

TEST_CASE("survive: those left keep their order, whoever is lost") {
  const Options options = surviving(on_every_transport());
  const auto without = [&](int victims) {
    return reports_of(4, options, [&](Comm& comm) {
      die_if(((victims >> comm.origin()) & 1) != 0);
      await_loss(comm);
      return place_after_regroup(comm);
    });
  };
  CHECK(without(0b0100) == Reports{"0 of 0 1 3", "1 of 0 1 3", "2 of 0 1 3"});
  CHECK(without(0b0001) == Reports{"0 of 1 2 3", "1 of 1 2 3", "2 of 1 2 3"});
  CHECK(without(0b1011) == Reports{"0 of 2"});
}

TEST_CASE("survive: a second death does not fail a regroup") {
  const SharedNumbers pids;
  const Reports reports = reports_of(4, surviving(), [&](Comm& comm) {
    pids[comm.origin()] = ::getpid();
    die_if(comm.origin() == 3);
    await_loss(comm);
    if (comm.origin() == 0) {
      const Future<Comm> pending = comm.regroup();
      std::this_thread::sleep_for(20ms);  // It has most likely asked by then, but need not have.
      die_if(true);
    }
    if (comm.origin() == 2) {
      pids.await(0);
      while (state_of(pids[0]) != 0) std::this_thread::sleep_for(1ms);
    }
    return place_after_regroup(comm);
  });
  CHECK(reports == Reports{"0 of 1 2", "1 of 1 2"});
}

TEST_CASE("survive: a rank that throws is lost, and spawn throws only if none returns") {
  const auto body = [](Comm& comm) {
    if (comm.origin() == 1) throw std::domain_error("bad batch");
    await_loss(comm);
    return place_after_regroup(comm);
  };
  CHECK(reports_of(3, surviving(), body) == Reports{"0 of 0 2", "1 of 0 2"});

  const auto error = failure_of(3, surviving(), [&](Comm& comm) {
    body(comm);
    if (comm.origin() == 2) throw std::domain_error("worse batch");
    comm.barrier().get();
  });
  CHECK(error.rank() == 2);
  CHECK_THAT(error.what(), contains("rank 2 threw std::domain_error: worse batch"));
}

TEST_CASE("survive: a timeout loses nobody") {
  const SharedNumbers timed_out;
  const Reports reports = reports_of(2, surviving(), [&](Comm& comm) {
    if (comm.origin() == 0) comm.set_timeout(20ms);
    if (comm.origin() == 1) timed_out.await(0);
    thrown_by<TimeoutError>([&] { comm.recv<int>(1 - comm.rank()).get(); });
    timed_out[0] = 1;
    return place_after_regroup(comm);
  });
  CHECK(reports == Reports{"0 of 0 1", "1 of 0 1"});
}

TEST_CASE("survive: a late rank is left out, and its result is still returned") {
  const SharedNumbers regrouped;
  const Reports reports = reports_of(3, surviving({.join_timeout = 200ms}), [&](Comm& comm) {
    die_if(comm.origin() == 2);
    await_loss(comm);
    if (comm.origin() == 0) {
      regrouped.await(0);
      return thrown_by<Error>([&] { comm.regroup().get(); });
    }
    comm = comm.regroup().get();
    regrouped[0] = 1;
    return place_in(comm);
  });
  REQUIRE(reports.size() == 2);
  CHECK_THAT(reports[0], contains("left out"));
  CHECK(reports[1] == "0 of 1");
}

TEST_CASE("survive: a rank that has closed or let go of the job is not waited for") {
  const bool closes = GENERATE(false, true);
  const SharedNumbers stages;
  const Reports reports = reports_of(2, surviving({.join_timeout = 0s}), [&](Comm& comm) {
    Comm alone = comm.split(comm.rank(), 0).get();
    if (closes) comm.close().get();
    if (comm.origin() == 1) {
      stages.await(0);
      alone.abort("to regroup");
      alone = alone.regroup().get();
      stages[1] = 1;
      return place_in(alone);
    }
    alone.close().get();
    stages[0] = 1;
    if (!closes) await_loss(comm);
    std::ignore = Comm(std::move(alone));
    std::ignore = Comm(std::move(comm));
    stages.await(1);
    return std::string("has gone its own way");
  });
  CHECK(reports == Reports{"has gone its own way", "0 of 1"});
}

TEST_CASE("survive: a split group regroups the whole job, and old groups stay failed") {
  const SharedNumbers have_split;
  const Reports reports = reports_of(4, surviving(), [&](Comm& comm) {
    Comm half = comm.split(comm.rank() % 2, -comm.rank()).get();
    have_split[comm.rank()] = 1;
    for (int rank = 0; rank != 4; ++rank) have_split.await(rank);
    die_if(half.origin() == 1);
    const std::string error = await_loss(comm);
    Comm next = half.regroup().get();
    if (await_loss(comm) != error) return "another error than " + error;
    await_loss(half);
    return place_in(next);
  });
  CHECK(reports == Reports{"0 of 0 2 3", "1 of 0 2 3", "2 of 0 2 3"});
}

TEST_CASE("survive: the input of a failed call is unchanged, and can be posted again") {
  const Options options = surviving(on_every_transport());
  const std::size_t count = GENERATE(3U, 300'000U);
  const bool is_shared = GENERATE(false, true);
  CAPTURE(count, is_shared);
  const Reports reports = reports_of(3, options, [&](Comm& comm) -> std::string {
    std::pmr::vector<int> in(count, is_shared ? comm.memory() : std::pmr::new_delete_resource());
    std::pmr::vector<int> out(count, in.get_allocator());
    std::iota(in.begin(), in.end(), 0);
    const std::vector<int> before(in.begin(), in.end());
    // The rank dies in the middle of a call, in any place that a timer finds.
    if (comm.origin() == 1) ::ualarm(5000, 0);
    thrown_by<PeerError>([&] {
      while (true) comm.all_reduce_into(in, out).get();
    });
    if (!std::ranges::equal(in, before)) return "the input has changed";
    comm = comm.regroup().get();
    comm.all_reduce_into(in, out).get();
    const auto twice = [](int value) { return 2 * value; };
    return std::ranges::equal(out, before, {}, {}, twice) ? "right" : "wrong";
  });
  CHECK(reports == Reports{"right", "right"});
}

Task<int> count_after_loss(Comm& comm) {
  try {
    co_await comm.barrier();
  } catch (const PeerError&) {  // NOLINT(bugprone-empty-catch): a handler may not await.
  }
  comm = co_await comm.regroup();
  co_return co_await comm.all_reduce(1);
}

TEST_CASE("survive: tasks and continuations regroup, with and without a thread") {
  const Progress progress = GENERATE(Progress::thread, Progress::caller);
  const bool awaits = GENERATE(false, true);
  const Reports reports = reports_of(3, surviving({.progress = progress}), [&](Comm& comm) {
    die_if(comm.origin() == 0);
    if (awaits) return std::to_string(count_after_loss(comm).get());
    await_loss(comm);
    const auto count = [&](Comm next) { return (comm = std::move(next)).all_reduce(1); };
    return std::to_string(comm.regroup().then(count).get());
  });
  CHECK(reports == Reports{"2", "2"});
}

TEST_CASE("survive: the next group runs on the application's loop too") {
  const SharedNumbers joined;
  const Reports reports = reports_of(3, surviving(), [&](Comm& given) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    int count = 0;
    {
      const Options options = surviving({.loop = &loop});
      Comm comm = connect(given.rank(), 3, support::exchange_over(given), options);
      joined[comm.rank()] = 1;
      for (int rank = 0; rank != 3; ++rank) joined.await(rank);
      die_if(comm.origin() == 0);
      Task<int> task = count_after_loss(comm);
      uv_run(&loop, UV_RUN_DEFAULT);
      if (task.ready()) count = task.get();
      comm.close().get();
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    return std::to_string(count) + (uv_loop_close(&loop) == 0 ? "" : ", but handles are left");
  });
  CHECK(reports == Reports{"2", "2"});
}

TEST_CASE("survive: retry_on_loss goes on for as long as ranks are lost") {
  const Reports reports = reports_of(6, surviving(), [](Comm& job) {
    return retry_on_loss(job, [](Comm& comm) {
      die_if(comm.world() > 1 && comm.rank() == 0);
      return place_in(comm);
    });
  });
  CHECK(reports == Reports{"0 of 5"});
}

TEST_CASE("survive: retry_on_loss runs again after it has returned, if the close fails") {
  const Reports reports = reports_of(3, surviving(), [](Comm& job) {
    return retry_on_loss(job, [runs = 0](Comm& comm) mutable {
      die_if(comm.origin() == 1);
      return std::to_string(++runs) + " runs, world " + std::to_string(comm.world());
    });
  });
  CHECK(reports == Reports{"2 runs, world 2", "2 runs, world 2"});
}

TEST_CASE("survive: retry_on_loss gives up after three regroups that lose nobody") {
  const bool survives = GENERATE(true, false);
  const SharedNumbers runs;
  const auto error = failure_of(2, survives ? surviving() : Options(), [&](Comm& job) {
    retry_on_loss(job, [&](Comm& comm) {
      if (comm.rank() == 0) {
        ++runs[0];
        comm.abort("no way");
      }
      comm.barrier().get();
    });
  });
  CHECK_THAT(error.what(), contains("no way"));
  CHECK(runs[0] == (survives ? 4 : 1));
}

TEST_CASE("survive: retry_on_loss passes on an error that is not the job's") {
  const Reports reports = reports_of(1, surviving(), [](Comm& job) {
    const auto time_out = [](Comm&) { throw TimeoutError("the function's own"); };
    return thrown_by<TimeoutError>([&] { retry_on_loss(job, time_out); });
  });
  CHECK(reports == Reports{"the function's own"});
}

TEST_CASE("survive: a regroup that is out of place is refused, and spoils nothing") {
  const auto refusal = [](Comm& comm) {
    return thrown_by<UsageError>([&] { comm.regroup().get(); });
  };
  CHECK_THAT(reports_of(1, {}, refusal).at(0), contains("without Options::survive"));

  const Reports reports = reports_of(2, surviving(), [&](Comm& comm) {
    std::string text = refusal(comm);
    if (comm.rank() == 0) comm.send(0, 1).get();
    if (comm.rank() == 1) die_if(comm.recv_value<int>(0).get() == 0);
    await_loss(comm);
    Comm next = comm.regroup().get();
    text += '\n' + refusal(comm);
    text += '\n' + place_in(next);
    next.close().get();
    return text + '\n' + refusal(next);
  });
  REQUIRE(reports.size() == 1);
  for (const char* part : {"has not failed", "already called it", "\n0 of 0\n", "been closed"}) {
    CHECK_THAT(reports[0], contains(part));
  }
}

TEST_CASE("survive: votes leave no descriptor or mapping behind") {
  const Reports reports = reports_of(3, {.run_timeout = 200s}, [](Comm& given) {
    const auto run_job = [&](int regroups) {
      Comm comm = connect(given.rank(), 3, support::exchange_over(given), surviving());
      for (; regroups != 0; --regroups) {
        comm.abort("once more");
        comm = comm.regroup().get();
      }
      comm.close().get();
    };
    const auto held = [] {
      return support::count_descriptors() + support::count_shared_mappings();
    };
    run_job(0);
    const int before = held();
    run_job(5);
    // The thread of the last regroup may have yet to end.
    for (int tries = 0; tries != 20'000 && held() > before; ++tries)
      std::this_thread::sleep_for(1ms);
    return std::to_string(std::max(held() - before, 0)) + " more";
  });
  CHECK(reports == Reports(3, "0 more"));
}

}  // namespace
}  // namespace fault
