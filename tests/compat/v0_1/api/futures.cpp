// Future, when_all, Task, and who advances them.

#include <chrono>
#include <concepts>
#include <memory>
#include <stdexcept>
#include <thread>
#include <type_traits>
#include <utility>

#include "check.hpp"

namespace compat {

static_assert(std::same_as<Future<int>::value_type, int> && std::same_as<Task<>, Task<void>>);
static_assert(std::derived_from<Task<int>, Future<int>>);
static_assert(std::movable<Future<int>> && std::movable<Task<int>>);
static_assert(std::default_initializable<Future<int>> && std::default_initializable<Task<int>>);

CASE(future_states) {
  const Gate gate;
  spawn(2, [&](Comm& comm) {
    if (comm.rank() == 1) gate.pass();
    Future<int> future;
    const Future<int>& fixed = future;
    static_assert(std::same_as<decltype(future.get()), int>);
    static_assert(std::same_as<decltype(fixed.wait_for(1s)), bool>);
    CHECK(!fixed.valid());
    future = comm.all_reduce(3);
    CHECK(fixed.valid());
    if (comm.rank() == 0) {
      CHECK(!fixed.ready() && !fixed.wait_for(0ns));
      CHECK(!fixed.wait_for(std::chrono::duration<double>(0.001)));
      gate.open();
    }
    fixed.wait();
    CHECK(fixed.ready() && fixed.wait_for(1h));
    CHECK(future.get() == 6 && !fixed.valid());
  });
}

CASE(continuations) {
  spawn(2, [](Comm& comm) {
    Future<int> first = comm.all_reduce(1);
    CHECK(yields<double>(first.then([](int sum) { return sum / 4.0; })) == 0.5 && !first.valid());
    CHECK(yields<Ints>(comm.barrier().then([&] { return comm.all_gather(7); })) == Ints{7, 7});

    int seen = 0;
    yields<void>(comm.all_reduce(2).then([&](auto sum) { seen = sum; }));
    CHECK(seen == 4);

    auto move_only = [kept = std::make_unique<int>(9)]() mutable { return std::move(kept); };
    CHECK(*yields<std::unique_ptr<int>>(comm.barrier().then(std::move(move_only))) == 9);

    auto failed = comm.barrier().then([] { throw std::range_error(""); }).then([&] { seen = 0; });
    CHECK(throws<std::range_error>([&] { failed.get(); }) && seen == 4);
  });
}

CASE(dropped_futures) {
  spawn(2, [](Comm& comm) {
    (void)comm.send(Ints{5}, 1 - comm.rank());
    CHECK(comm.recv<int>(1 - comm.rank()).get() == Ints{5});
    Ints buffer(100'000, 1);
    (void)comm.all_reduce_into(buffer, buffer);
    CHECK(buffer == Ints(100'000, 2));
  });
}

Task<int> doubled_twice(Comm& comm, int x) {
  Future<int> named = comm.all_reduce(x);
  const int once = co_await named;
  co_return co_await comm.all_reduce(once);
}

Task<> store_result(Comm& comm, int& result) {
  result = -1;
  co_await comm.barrier();
  result = co_await doubled_twice(comm, 1);
}

Task<int> fail_after_barrier(Comm& comm) {
  co_await comm.barrier();
  throw std::range_error("");
}

Task<bool> catches_failure(Comm& comm) {
  try {
    co_await fail_after_barrier(comm);
  } catch (const std::range_error&) {
    co_return true;
  }
  co_return false;
}

CASE(coroutines) {
  spawn(2, [](Comm& comm) {
    CHECK(yields<int>(doubled_twice(comm, 3)) == 12);
    CHECK(doubled_twice(comm, 1).then([](int x) { return x + 1; }).get() == 5);
    CHECK(yields<int>(comm.all_reduce(1).then([&](int x) { return doubled_twice(comm, x); })) == 8);
    int result = 0;
    (void)store_result(comm, result);  // Its destructor waits.
    CHECK(result == 4);
    CHECK(throws<std::range_error>([&] { fail_after_barrier(comm).get(); }));
    CHECK(catches_failure(comm).get());
  });
}

CASE(waiting_for_all) {
  spawn(2, [](Comm& comm) {
    std::vector<Future<int>> values;
    values.push_back(comm.all_reduce(1));
    values.push_back(comm.all_reduce(2));
    CHECK(yields<Ints>(uvcoll::when_all(std::move(values))) == Ints{2, 4});
    CHECK(yields<Ints>(uvcoll::when_all(std::vector<Future<int>>())).empty());

    Ints buffer{3};
    std::vector<Future<void>> effects;
    effects.push_back(comm.barrier());
    effects.push_back(comm.all_reduce_into(buffer, buffer));
    yields<void>(when_all(std::move(effects)));
    CHECK(buffer == Ints{6});

    Comm other = comm.split(0, 0).get();
    std::vector<Task<int>> tasks;
    tasks.push_back(doubled_twice(comm, 1));
    tasks.push_back(doubled_twice(other, 2));
    CHECK(yields<Ints>(uvcoll::when_all(std::move(tasks))) == Ints{4, 8});

    std::vector<Task<int>> failing;
    failing.push_back(doubled_twice(comm, 1));
    failing.push_back(fail_after_barrier(other));
    CHECK(throws<std::range_error>([&] { uvcoll::when_all(std::move(failing)).get(); }));
  });
}

CASE(calls_advance_by_themselves) {
  const Gate gate;
  spawn(2, [&](Comm& comm) {
    Future<Ints> sum = comm.all_reduce(Ints(500'000, 1));
    if (comm.rank() == 0) {
      gate.pass();  // Rank 1 can only finish if this rank's library thread does its part.
    } else {
      sum.wait();
      gate.open();
    }
    CHECK(sum.get() == Ints(500'000, 2));
  });
}

CASE(any_thread_may_post) {
  spawn(2, [](Comm& comm) {
    Comm other = comm.split(0, 0).get();
    int theirs = 0;
    std::jthread thread([&] { theirs = other.all_reduce(1).get(); });
    CHECK(comm.all_reduce(2).get() == 4);
    thread.join();
    CHECK(theirs == 2);
  });
}

CASE(progress_by_the_caller) {
  Options options = Options::from_env();
  options.progress = uvcoll::Progress::caller;
  const auto body = [](Comm& comm) {
    std::thread::id ran_on;
    Future<int> last = comm.all_reduce(Ints(100'000, 1)).then([&](const Ints& sum) {
      ran_on = std::this_thread::get_id();
      return sum.back();
    });
    while (ran_on == std::thread::id()) {
      std::this_thread::sleep_for(1ms);
      comm.poll();
    }
    CHECK(ran_on == std::this_thread::get_id() && last.get() == 2);
  };
  spawn(2, body, options);
}

}  // namespace compat
