// Futures: their states, their continuations, and the borrows that they carry.

#include <chrono>
#include <memory>
#include <stdexcept>
#include <thread>

#include "contract/harness.hpp"
#include "support/catch.hpp"

namespace contract {
namespace {

using namespace std::chrono_literals;
using Ints = std::vector<int>;

TEST_CASE("a future is pending until its peer posts and is spent by get") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    if (comm.rank() == 1) probe.await(0);
    Future<int> sum;
    probe.holds(!sum.valid());
    sum = comm.all_reduce(comm.rank() + 1);
    if (comm.rank() == 0) {
      const auto start = std::chrono::steady_clock::now();
      probe.holds(!sum.wait_for(15ms) && std::chrono::steady_clock::now() - start >= 15ms);
      probe.holds(!sum.ready() && !sum.wait_for(0s) && !sum.wait_for(-1s));
      probe.signal(0);
    }
    probe.holds(sum.wait_for(std::chrono::hours::max()));
    sum.wait();
    probe.holds(sum.valid() && sum.ready());
    probe.equal(sum.get(), 3);
    probe.holds(!sum.valid());
    probe.refuses([&] { return sum.get(); }, "not valid");
    probe.refuses([&] { return sum.ready(); }, "not valid");
    probe.refuses([&] { return sum.then([](int) {}); }, "not valid");
  });
}

TEST_CASE("collectives complete in the order of posting") {
  check_with_and_without_thread(3, [](Comm& comm, Probe& probe) {
    std::vector<Future<Ints>> sums;
    for (int i = 0; i != 200; ++i) sums.push_back(comm.all_reduce(Ints(i % 50 ? 1 : 100'000, i)));
    sums.back().wait();
    for (int i = 0; auto& sum : sums) {
      probe.holds(sum.ready());
      probe.equal(sum.get().back(), 3 * i++);
    }
  });
}

TEST_CASE("then passes values on and flattens futures and skips on errors") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    auto first = comm.all_reduce(1);
    auto chain = first.then([&](int two) { return comm.all_reduce(two); })
                     .then([](int four) { return std::make_unique<int>(four + 1); })
                     .then([](std::unique_ptr<int> five) { return std::to_string(*five); });
    probe.holds(!first.valid());
    probe.equal(chain.get(), "5");

    bool ran = false;
    auto failed =
        comm.barrier().then([] { throw std::range_error("no good"); }).then([&] { ran = true; });
    probe.equal(error_of([&] { failed.get(); }), "exception: no good");
    probe.holds(!ran);

    auto ready = comm.barrier();
    ready.wait();
    auto at_once = ready.then([] { return std::this_thread::get_id(); });
    probe.holds(at_once.ready() && at_once.get() == std::this_thread::get_id());

    Ints room(4);
    (void)comm.send(Ints{1, 2, 3}, comm.rank());
    auto count = comm.barrier().then([&] { return comm.recv_into(room, comm.rank()); });
    probe.equal(count.get(), 3);
  });
}

Future<int> count_down(Comm& comm, std::span<int> buffer, int left) {
  if (left == 0) return comm.all_reduce(7);
  return comm.all_reduce_into(buffer, buffer).then([&comm, buffer, left] {
    return count_down(comm, buffer, left - 1);
  });
}

TEST_CASE("long chains of continuations need no stack") {
  Comm comm = init({});
  auto sum = comm.recv<int>(0).then([](const Ints& message) { return message[0]; });
  for (int i = 0; i != 100'000; ++i) sum = sum.then([](int so_far) { return so_far + 1; });
  (void)comm.send(Ints{5}, 0);
  CHECK(sum.get() == 100'005);
  Ints buffer(1);
  CHECK(count_down(comm, buffer, 100'000).get() == 7);
}

TEST_CASE("when_all settles every input and yields the values or the first error") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    std::vector<Future<int>> sums;
    for (int i = 0; i != 4; ++i) sums.push_back(comm.all_reduce(i));
    sums[1].wait();
    probe.equal(when_all(std::move(sums)).get(), {0, 2, 4, 6});
    probe.equal(when_all(std::vector<Future<int>>()).get(), {});

    std::vector<Future<void>> inputs;
    inputs.push_back(comm.barrier().then([] { throw std::range_error("first"); }));
    inputs.push_back(comm.barrier().then([] { throw std::range_error("second"); }));
    inputs.push_back(comm.recv<int>(comm.rank()).then([](const Ints&) {}));
    auto all = when_all(std::move(inputs));
    comm.barrier().get();
    probe.holds(!all.wait_for(5ms));
    (void)comm.send(Ints{}, comm.rank());
    probe.equal(error_of([&] { all.get(); }), "exception: first");
  });
}

TEST_CASE("waiting inside a continuation is refused and the group stays usable") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    auto inside = comm.barrier().then([&] {
      auto message = comm.recv<int>(comm.rank());
      probe.refuses([&] { message.wait(); }, "must not wait");
      probe.refuses([&] { return message.wait_for(1h); }, "must not wait");
      probe.refuses([&] { return message.get(); }, "must not wait");
      (void)comm.send(Ints{4}, comm.rank());
      return message;
    });
    probe.equal(inside.get(), {4});
    probe.equal(comm.all_reduce(1).get(), 2);
  });
}

TEST_CASE("an owning call and its continuation finish though the future is dropped") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    if (comm.rank() == 0) {
      (void)comm.all_reduce(Ints(MiB, 1));
      (void)comm.all_reduce(1).then([&comm](int sum) { return comm.send(Ints{sum}, 1); });
      probe.signal(0);
      comm.recv<int>(1).get();
    } else {
      probe.await(0);
      probe.equal(comm.all_reduce(Ints(MiB, 2)).get(), Ints(MiB, 3));
      comm.all_reduce(5).get();
      probe.equal(comm.recv<int>(0).get(), {6});
      comm.send(Ints{}, 0).get();
    }
  });
}

Future<void> all_of(Future<void> only) {
  std::vector<Future<void>> list;
  list.push_back(std::move(only));
  return when_all(std::move(list));
}

/// Ways to wrap a borrowing call. In the later ones a continuation posts it, once `start` is ready.
using Post = std::function<Future<void>()>;
using Wrap = Future<void> (*)(Future<void> start, const Post& post);
constexpr std::array<Wrap, 7> wraps{
    [](Future<void>, const Post& post) { return post(); },
    [](Future<void>, const Post& post) { return post().then([] {}); },
    [](Future<void>, const Post& post) { return all_of(post()); },
    [](Future<void> start, const Post& post) { return start.then(post); },
    [](Future<void> start, const Post& post) { return start.then(post).then([] {}).then([] {}); },
    [](Future<void> start, const Post& post) { return all_of(start.then(post)); },
    [](Future<void> start, const Post& post) {
      return start.then([post] { return all_of(post()); }).then([] {});
    }};

TEST_CASE("letting go of a borrowing future waits however it was derived") {
  check_with_and_without_thread(2, [](Comm& comm, Probe& probe) {
    for (std::size_t way = 0; way != wraps.size(); ++way) {
      probe.context("way " + std::to_string(way));
      Ints buffer(1000, 1);
      if (comm.rank() == 1) {
        probe.await(way);
        std::this_thread::sleep_for(5ms);  // Gives a future that does not wait the time to show.
        comm.all_reduce_into(buffer, buffer).get();
        continue;
      }
      auto start = comm.recv<int>(0).then([](const Ints&) {});
      auto future =
          wraps[way](std::move(start), [&] { return comm.all_reduce_into(buffer, buffer); });
      // Continuations run in order, so two links of this chain see the other's two through.
      auto later = comm.recv<int>(0).then([](const Ints&) {}).then([] {});
      for (int i = 0; i != 2; ++i) (void)comm.send(Ints{}, 0);
      later.get();
      probe.signal(way);
      future = {};
      probe.equal(buffer, Ints(1000, 2));
    }
  });
}

TEST_CASE("a borrow that is posted after its future was dropped fails the job") {
  for (std::size_t way = 3; way != wraps.size(); ++way) {
    CAPTURE(way);
    Comm comm = init({.progress = Progress::caller});
    Ints buffer{0};
    (void)wraps[way](comm.recv<int>(0).then([](const Ints&) {}),
                     [&] { return comm.recv_into(buffer, 0, 1).then([](std::size_t) {}); });
    (void)comm.send(Ints{}, 0);
    for (int i = 0; i != 10; ++i) comm.poll();
    CHECK_THAT(error_of([&] { comm.send(Ints{9}, 0, 1).get(); }), contains("dropped the future"));
    comm.poll();
    CHECK(buffer == Ints{0});
  }
}

TEST_CASE("a borrow dropped by an exception fails the job with that exception as the cause") {
  const auto body = [](Comm& comm, Probe&) {
    if (comm.rank() == 0) std::this_thread::sleep_for(1h);
    Ints buffer(MiB);
    const auto pending = all_of(comm.all_reduce_into(buffer, buffer).then([] {}));
    throw std::range_error("the real cause");
  };
  for (const JobFailure& failure : failures_of(2, {}, body)) {
    CHECK(failure.rank == 1);
    CHECK_THAT(failure.what, contains("the real cause"));
  }
}

TEST_CASE("unwinding ends a borrow that a continuation posts during the destructor") {
  Comm comm = init({.progress = Progress::caller});
  Ints first{0};
  Ints second{0};
  const auto unwind = [&] {
    const auto both =
        comm.recv_into(first, 0, 0).then([&](std::size_t) { return comm.recv_into(second, 0, 1); });
    (void)comm.send(Ints{1}, 0, 0);
    REQUIRE(first == Ints{1});
    throw std::range_error("unwinding");
  };
  CHECK(error_of(unwind) == "exception: unwinding");
  CHECK_THAT(error_of([&] { comm.send(Ints{9}, 0, 1).get(); }), contains("was unwinding"));
  CHECK(second == Ints{0});
}

TEST_CASE("a borrow dropped inside a continuation fails the job") {
  const auto body = [](Comm& comm, Probe&) {
    comm.barrier()
        .then([&] {
          Ints buffer(MiB);
          if (comm.rank() == 1) (void)comm.all_reduce_into(buffer, buffer);
        })
        .get();
    comm.recv<int>(1 - comm.rank()).get();
  };
  for (const JobFailure& failure : failures_of(2, {}, body)) {
    CHECK(failure.rank == 1);
    CHECK_THAT(failure.cause, contains("inside a continuation"));
  }
}

Task<> receive_or_note_failure(Comm& comm, std::string& callers_note) {
  try {
    co_await comm.recv<int>(0);
  } catch (const Error& error) {
    callers_note = error.what();
  }
}

TEST_CASE("unwinding does not leave a task to use its caller's variables afterwards") {
  for (const Progress progress : {Progress::thread, Progress::caller}) {
    Comm comm = init({.progress = progress});
    std::string note;
    const auto unwind = [&] {
      const Task<> task = receive_or_note_failure(comm, note);
      throw std::range_error("unwinding");
    };
    CHECK(error_of(unwind) == "exception: unwinding");
    CHECK_THAT(note, contains("while an exception was unwinding"));
    CHECK_THROWS_AS(comm.barrier().get(), PeerError);
  }
}

TEST_CASE("what a continuation captured lasts until its result is there and no longer") {
  for (const Progress progress : {Progress::thread, Progress::caller}) {
    Comm comm = init({.progress = progress});
    auto buffer = std::make_shared<Ints>(1);
    const std::weak_ptr<Ints> watched = buffer;
    auto count = comm.barrier().then(
        [&comm, buffer = std::move(buffer)] { return comm.recv_into(*buffer, 0); });
    REQUIRE(!watched.expired());
    (void)comm.send(Ints{1}, 0);
    CHECK(count.get() == 1);
    CHECK(watched.expired());

    std::atomic<bool> started = false;
    std::atomic<bool> destroyed = false;
    std::shared_ptr<void> slow_to_destroy(nullptr, [&](void*) {
      std::this_thread::sleep_for(10ms);
      destroyed = true;
    });
    auto done = comm.recv<int>(0).then(
        [&started, captured = std::move(slow_to_destroy)](const Ints&) { started = true; });
    (void)comm.send(Ints{}, 0);
    while (progress == Progress::thread && !started) std::this_thread::yield();
    done.get();
    CHECK(destroyed);
  }
}

Task<int> add_up(Comm& comm, int rounds) {
  int total = 0;
  for (int i = 0; i != rounds; ++i) total += co_await comm.all_reduce(1);
  co_return total;
}

Task<> fail_after_barrier(Comm& comm) {
  co_await comm.barrier();
  throw std::range_error("from a task");
}

Task<Ints> use_everything(Comm& comm, Probe& probe) {
  Ints buffer(1, co_await add_up(comm, 50));
  auto named = comm.all_reduce_into(buffer, buffer);
  co_await named;
  probe.holds(!named.valid());
  try {
    co_await named;
  } catch (const UsageError&) {
    buffer.push_back(1);
  }
  try {
    co_await fail_after_barrier(comm);
  } catch (const std::range_error&) {
    buffer.push_back(2);
  }
  Comm group = co_await comm.split(0, 0);
  std::vector<Task<int>> side_by_side;
  side_by_side.push_back(add_up(comm, 3));
  side_by_side.push_back(add_up(group, 4));
  for (const int total : co_await when_all(std::move(side_by_side))) buffer.push_back(total);
  probe.refuses([&] { comm.recv<int>(comm.rank()).wait(); }, "must not wait");
  co_return buffer;
}

TEST_CASE("tasks await futures and other tasks and pass on values and errors") {
  check_with_and_without_thread(3, [](Comm& comm, Probe& probe) {
    probe.equal(use_everything(comm, probe).get(), {450, 1, 2, 9, 12});
    probe.equal(error_of([&] { fail_after_barrier(comm).get(); }), "exception: from a task");
    probe.equal(add_up(comm, 0).then([&](int) { return add_up(comm, 2); }).get(), 6);
  });
}

}  // namespace
}  // namespace contract
