// `Promise`, and futures that depend on several jobs or on none.

#include <uv.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <thread>

#include "contract/harness.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;
using Ints = std::vector<int>;

TEST_CASE("a promise gives its value or its error once") {
  Promise<std::unique_ptr<int>> value;
  auto future = value.get_future();
  CHECK((!future.ready() && !future.wait_for(1ms)));
  CHECK_THROWS_AS(value.get_future(), UsageError);
  value.set_value(std::make_unique<int>(3));
  CHECK_THROWS_WITH(value.set_value(nullptr), contains("already has a result"));
  CHECK(*future.get() == 3);

  Promise<Ints> braced;
  braced.set_value({1, 2});
  CHECK(braced.get_future().get() == Ints{1, 2});

  Promise<> error;
  CHECK_THROWS_AS(error.set_exception(nullptr), UsageError);
  error.set_exception(std::make_exception_ptr(std::range_error("no good")));
  CHECK_THROWS_AS(error.get_future().get(), std::range_error);

  const Promise<> moved = std::move(error);
  CHECK_THROWS_WITH(error.set_value(), contains("moved from"));  // NOLINT(*-use-after-move)
  auto orphan = Promise<int>().get_future();
  CHECK_THROWS_WITH(orphan.get(), contains("destroyed with no result"));
}

TEST_CASE("threads: a promise wakes its waiter and runs continuations on the setter's thread") {
  for (int i = 0; i != 200; ++i) {
    Promise<std::size_t> promise;
    auto future = promise.get_future().then([](std::size_t n) { return n + 1; });
    const std::jthread setter([&] { promise.set_value(1U); });
    CHECK(future.get() == 2);
  }
  Promise<> promise;
  bool ran = false;
  auto future = promise.get_future().then([&] { ran = true; });
  promise.set_value();
  CHECK(ran);
}

Future<int> count_promises(std::vector<Promise<>>& promises, std::size_t next) {
  return promises[next].get_future().then([&promises, next]() -> Future<int> {
    if (next + 1 != promises.size()) return count_promises(promises, next + 1);
    Promise<int> last;
    last.set_value(7);
    return last.get_future();
  });
}

TEST_CASE("a long chain through promises needs no stack") {
  std::vector<Promise<>> promises(30'000);
  auto last = count_promises(promises, 0);
  for (Promise<>& promise : promises) promise.set_value();
  CHECK(last.get() == 7);
}

Task<int> add_event(Comm& comm, Future<int> event) {
  const int first = co_await event;
  co_return first + co_await comm.all_reduce(first);
}

TEST_CASE("threads: promises mix with calls in tasks and then and when_all") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    std::array<Promise<int>, 3> events;
    Comm second = comm.split(0, 0).get();
    std::vector<Future<int>> parts;
    parts.push_back(events[0].get_future());
    parts.push_back(events[1].get_future().then([&](int x) { return second.all_reduce(x); }));
    parts.push_back(add_event(comm, events[2].get_future()));
    auto all = when_all(std::move(parts));
    const std::jthread setter([&] {
      for (int x = 0; Promise<int> & event : events) {
        std::this_thread::sleep_for(2ms);
        event.set_value(++x);
      }
    });
    probe.equal(all.get(), {1, 4, 9});

    Promise<int> start;
    auto sum = start.get_future().then([&](int x) { return comm.all_reduce(Ints(MiB, x)); });
    start.set_value(3);
    probe.equal(sum.get(), Ints(MiB, 6));
  });
}

TEST_CASE("threads: a wait drives a job that its future comes to depend on meanwhile") {
  Comm comm = init({.progress = Progress::caller});
  for (int i = 0; i != 300; ++i) {
    Promise<> start;
    auto sum = start.get_future().then([&] { return comm.all_reduce(1); });
    const std::jthread setter([&] {
      std::this_thread::sleep_for(i % 3 * 100us);
      start.set_value();
    });
    CHECK(sum.get() == 1);
  }
}

Task<int> use_both(Comm& first, Comm& second) {
  int total = 0;
  for (int i = 0; i != 5; ++i) {
    total += co_await first.all_reduce(1);
    total += co_await second.all_reduce(10);
  }
  co_return total;
}

TEST_CASE("threads: a wait drives every job that its future depends on") {
  const Progress one = GENERATE(Progress::thread, Progress::caller);
  const Progress other = GENERATE(Progress::thread, Progress::caller);
  Comm first = init({.progress = one});
  Comm second = init({.progress = other});
  CHECK(use_both(first, second).get() == 55);

  std::vector<Future<Ints>> messages;
  for (Comm* comm : {&first, &second}) {
    messages.push_back(comm->recv<int>(0));
    (void)comm->send(Ints(MiB, 1), 0);
  }
  auto all = when_all(std::move(messages));
  while (!all.ready()) std::this_thread::yield();
  CHECK(all.get() == std::vector(2, Ints(MiB, 1)));

  second.abort("only this one");
  CHECK_THROWS_WITH(use_both(first, second).get(), contains("only this one"));
  CHECK(first.all_reduce(1).get() == 1);
}

Task<> await_twice(std::array<Promise<>, 2>& events, std::string& callers_note) {
  for (Promise<>& event : events) {
    try {
      co_await event.get_future();
    } catch (const Error& error) {
      callers_note += error.what();
    }
  }
  callers_note += "; ended";
}

TEST_CASE("threads: unwinding ends a task that awaits a promise before the caller's variables go") {
  std::optional<Comm> comm;
  if (GENERATE(false, true))
    comm = init({.progress = GENERATE(Progress::thread, Progress::caller)});
  std::array<Promise<>, 2> events;
  std::string note;
  const auto unwind = [&] {
    const Task<> task = await_twice(events, note);
    throw std::range_error("unwinding");
  };
  CHECK(error_of(unwind) == "exception: unwinding");
  CHECK_THAT(note, contains("while an exception was unwinding; ended"));
  if (comm) CHECK(comm->all_reduce(1).get() == 1);
}

enum class Awaited : std::uint8_t { call, finished_call, promise, set_promise, other_job, tasks };

/// Goes on after its first result or error, so that it has to be ended twice.
Task<> await_and_receive(Comm& comm, Future<void> first, int& callers_count) {
  try {
    co_await first;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  try {
    co_await comm.recv<int>(0);
  } catch (const Error&) {
    ++callers_count;
  }
}

/// Whether every task that it starts has ended once their future is gone.
bool drop_tasks(Comm& comm, Comm& other, Awaited awaited, Future<void> finished = {}) {
  static int ended = 0;  // So that a task that is late has something to write to.
  ended = 0;
  Promise<> event;
  if (awaited == Awaited::set_promise) event.set_value();
  const auto receive = [](Comm& from) { return from.recv<int>(0).then([](const Ints&) {}); };
  const auto first = [&]() -> Future<void> {
    switch (awaited) {
      case Awaited::call: return receive(comm);
      case Awaited::finished_call: return std::move(finished);
      case Awaited::other_job: return await_and_receive(other, receive(other), ended);
      case Awaited::tasks: {
        std::vector<Task<>> tasks;
        tasks.push_back(await_and_receive(comm, receive(comm), ended));
        tasks.push_back(await_and_receive(comm, event.get_future(), ended));
        return when_all(std::move(tasks));
      }
      default: return event.get_future();
    }
  };
  (void)await_and_receive(comm, first(), ended);
  return ended == (awaited == Awaited::tasks ? 3 : awaited == Awaited::other_job ? 2 : 1);
}

Task<bool> act_after(Future<void> start, std::function<bool()> action) {
  co_await start;
  co_return action();
}

TEST_CASE("threads: a task that is dropped in a continuation ends before its caller goes on") {
  const auto awaited = GENERATE(Awaited::call, Awaited::finished_call, Awaited::promise,
                                Awaited::set_promise, Awaited::other_job, Awaited::tasks);
  const Progress progress = GENERATE(Progress::thread, Progress::caller);
  const int place = GENERATE(0, 1, 2, 3);
  CAPTURE(awaited, progress, place);
  Comm comm = init({.progress = progress});
  Comm other = init({.progress = progress});
  Comm third = init({.progress = progress});
  Future<void> finished = comm.barrier();
  finished.wait();
  const auto drop = [&] { return drop_tasks(comm, other, awaited, std::move(finished)); };
  Promise<> start;
  Future<bool> in_time = place == 0   ? comm.barrier().then(drop)
                         : place == 1 ? third.barrier().then(drop)
                         : place == 2 ? start.get_future().then(drop)
                                      : act_after(comm.barrier(), drop);
  start.set_value();
  CHECK(in_time.get());
}

TEST_CASE("a chain that is dropped between two tasks leaves neither to run later") {
  Comm comm = init({.progress = Progress::caller});
  int ended = 0;
  Future<void> work = act_after(comm.recv<int>(0).then([](const Ints&) {}), [] {
                        return true;
                      }).then([&](bool) { return await_and_receive(comm, comm.barrier(), ended); });
  // It takes as many turns as the first task, and so runs just after that has ended.
  auto ended_in_time = act_after(comm.recv<int>(0).then([](const Ints&) {}), [&] {
    work = {};
    return ended == 1;
  });
  (void)comm.send(Ints{}, 0);
  (void)comm.send(Ints{}, 0);
  CHECK(ended_in_time.get());
}

TEST_CASE("ending a dropped task runs no other continuation out of its turn") {
  Comm comm = init({.progress = Progress::caller});
  std::string order;
  Future<bool> unrelated;
  Future<void> finished = comm.barrier();
  finished.wait();
  comm.barrier()
      .then([&] {
        unrelated = act_after(std::move(finished), [&] { return order += "unrelated", true; });
        CHECK(drop_tasks(comm, comm, Awaited::call));
        order += "dropper, ";
      })
      .get();
  unrelated.get();
  CHECK(order == "dropper, unrelated");
}

TEST_CASE("threads: unwinding ends the borrows of every job that a future depends on") {
  std::array jobs{init({}), init({.progress = Progress::caller}), init({})};
  Ints buffer(2);
  const auto unwind = [&] {
    std::vector<Future<std::size_t>> parts;
    parts.push_back(jobs[0].recv_into(std::span(buffer).first(1), 0));
    parts.push_back(jobs[1].recv_into(std::span(buffer).last(1), 0));
    parts.push_back(jobs[2].recv<int>(0).then([](const Ints& message) { return message.size(); }));
    const auto all = when_all(std::move(parts));
    throw std::range_error("unwinding");
  };
  CHECK(error_of(unwind) == "exception: unwinding");
  CHECK_THROWS_AS(jobs[0].send(Ints{1}, 0).get(), PeerError);
  CHECK_THROWS_AS(jobs[1].send(Ints{1}, 0).get(), PeerError);
  CHECK_NOTHROW(jobs[2].send(Ints{1}, 0).get());
  CHECK(buffer == Ints{0, 0});
}

Task<std::thread::id> thread_after(Comm& comm, Future<int> event) {
  co_await event;
  (void)comm.close();
  co_return std::this_thread::get_id();
}

TEST_CASE("threads: a task that awaits a promise goes on in the application's loop") {
  const bool job_fails = GENERATE(false, true);
  uv_loop_t loop{};
  uv_loop_init(&loop);
  Comm comm = init({.loop = &loop});
  Promise<int> event;
  auto thread = thread_after(comm, event.get_future());
  if (job_fails) comm.abort("meanwhile");
  const std::jthread setter([&] {
    std::this_thread::sleep_for(5ms);
    event.set_value(1);
  });
  uv_run(&loop, UV_RUN_DEFAULT);
  CHECK(uv_loop_close(&loop) == 0);
  CHECK(thread.get() == std::this_thread::get_id());
}

TEST_CASE("the application's loop advances a job with no thread that its task awaits") {
  uv_loop_t loop{};
  uv_loop_init(&loop);
  Comm first = init({.loop = &loop});
  Comm second = init({.progress = Progress::caller});
  auto sum = use_both(first, second);
  uv_run(&loop, UV_RUN_DEFAULT);
  CHECK(uv_loop_close(&loop) == 0);
  CHECK(sum.get() == 55);
}

}  // namespace
}  // namespace contract
