// Each of these would be a silent hang elsewhere. Here it is one error that names the cause.

#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <vector>

#include "faults/fault.hpp"

namespace fault {
namespace {

constexpr std::size_t large = 1'000'000;

TEST_CASE("calls in different orders are a mismatch") {
  const auto error = failure_of(2, on_every_transport(), [](Comm& comm) {
    std::vector<float> x(10);
    if (comm.rank() == 0) comm.broadcast_into(x, 0).get();
    comm.all_reduce_into(x, x).get();
    if (comm.rank() == 1) comm.broadcast_into(x, 0).get();
  });
  CHECK(caused_by<MismatchError>(error));
  CHECK_THAT(error.what(), contains("rank 0: broadcast(10 float32, root 0") &&
                               contains("rank 1: all_reduce(10 float32, sum"));
}

TEST_CASE("ranks that each name the other as root or each itself are a mismatch") {
  const int flip = GENERATE(0, 1);
  const std::size_t count = GENERATE(std::size_t{1}, large);
  const auto error = failure_of(2, on_every_transport(), [&](Comm& comm) {
    std::vector<float> x(count);
    comm.broadcast_into(x, comm.rank() ^ flip).get();
  });
  CHECK(caused_by<MismatchError>(error));
  CHECK_THAT(error.what(), contains("root 0") && contains("root 1"));
}

TEST_CASE("a call too many is a mismatch at the close") {
  const auto error = failure_of(3, on_every_transport(), [](Comm& comm) {
    std::vector<int> x(1);
    if (comm.rank() == 1) comm.broadcast_into(x, 1).get();
  });
  CHECK(caused_by<MismatchError>(error));
  CHECK_THAT(error.what(), contains("rank 1: broadcast(") && contains(": close("));
}

TEST_CASE("a rank that leaves while it is needed is named") {
  const bool exits = GENERATE(false, true);
  const std::string need = GENERATE("all_reduce", "recv", "send");
  CAPTURE(exits, need);
  const SharedNumbers blamed;
  const auto error = failure_of(2, on_every_transport(), [&](Comm& comm) {
    if (comm.rank() == 1 && exits) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    if (comm.rank() == 1) return;
    if (need == "all_reduce") blamed[0] = blamed_by(comm.all_reduce(1));
    if (need == "recv") blamed[0] = blamed_by(comm.recv<int>(1));
    if (need == "send") blamed[0] = blamed_by(comm.send(std::vector<int>(large), 1));
  });
  CHECK(blamed[0] == 1);
  CHECK(error.rank() == 1);
  CHECK(caused_by<PeerError>(error));
}

TEST_CASE("a receive with the wrong tag is told of the right one") {
  const auto error = failure_of(2, on_every_transport(), [](Comm& comm) {
    if (comm.rank() == 0) comm.send(std::vector{1}, 1, 5).get();
    if (comm.rank() == 1) comm.recv<int>(0, 4).get();
  });
  CHECK_THAT(error.what(), contains("rank 0 threw uvcoll::PeerError on closing") &&
                               contains("tag 4), with a message of tag 5 unreceived"));
}

TEST_CASE("a killed rank fails every queued call on every rank") {
  constexpr int world = 5;
  constexpr int victim = 2;
  Options options = on_every_transport();
  options.algorithm = Algorithm::ring;
  const SharedNumbers posted;
  const SharedNumbers named;
  const auto error = failure_of(world, options, [&](Comm& comm) {
    if (comm.rank() == victim) {
      for (const int rank : {0, 1, 3, 4}) posted.await(rank);
      (void)std::raise(SIGKILL);
    }
    std::vector<Future<std::vector<float>>> calls;
    for (int i = 0; i != 3; ++i) calls.push_back(comm.all_reduce(std::vector<float>(large / 10)));
    posted[comm.rank()] = 1;
    for (auto& call : calls) named[comm.rank()] += blamed_by(std::move(call)) == victim ? 1 : 0;
    named[comm.rank()] += blamed_by(comm.barrier()) == victim ? 1 : 0;
  });
  CHECK(error.rank() == victim);
  CHECK_THAT(error.what(), contains("rank 2 was killed by signal 9 (SIGKILL)"));
  for (const int rank : {0, 1, 3, 4}) CHECK(named[rank] == 4);
}

TEST_CASE("the timeout names a stopped rank") {
  Options options = on_every_transport();
  options.op_timeout = 500ms;
  const auto error = failure_of(3, options, [](Comm& comm) {
    if (comm.rank() == 1) (void)std::raise(SIGSTOP);
    comm.all_reduce(1).get();
  });
  CHECK(caused_by<TimeoutError>(error));
  CHECK_THAT(error.what(), contains("rank 1: does not answer") && contains("all_reduce(1 int32"));
}

TEST_CASE("the timeout says who had not arrived and what it last did") {
  Options options = on_every_transport();
  options.op_timeout = 1s;
  const auto error = failure_of(3, options, [](Comm& comm) {
    comm.barrier().get();
    if (comm.rank() == 2) sleep_for_ever();
    comm.all_reduce(1).get();
  });
  CHECK(caused_by<TimeoutError>(error));
  CHECK_THAT(error.what(), contains("not arrived: rank 2\n") &&
                               contains("rank 2: in no call; its last was call 1, barrier("));
}

TEST_CASE("a rank that is stopped and continued gives the right result") {
  const SharedNumbers pids;
  const auto sums = spawn(
      2,
      [&](Comm& comm) {
        auto sum = comm.all_reduce(std::vector<int>(large, comm.rank() + 1));
        pids[comm.rank()] = ::getpid();
        if (comm.rank() == 1) (void)std::raise(SIGSTOP);
        if (comm.rank() == 0) {
          pids.await(1);
          while (state_of(pids[1]) != 'T') std::this_thread::sleep_for(1ms);
          std::this_thread::sleep_for(200ms);
          ::kill(pids[1], SIGCONT);
        }
        return sum.get() == std::vector<int>(large, 3);
      },
      on_every_transport());
  CHECK(sums == std::vector{true, true});
}

TEST_CASE("a slow rank is no deadlock but is named in a warning") {
  Options options = on_every_transport();
  options.mode = Mode::send_first;
  options.stall_warning = 200ms;
  const Capture errors;
  const auto received = spawn(
      3,
      [&](Comm& comm) {
        errors.take_over(STDERR_FILENO);
        // The others are blocked writing meanwhile, in a chain that is no cycle.
        while (comm.rank() == 2 &&
               errors.text().find("not arrived: rank 2\n") == std::string::npos) {
          std::this_thread::sleep_for(10ms);
        }
        return comm.broadcast(std::vector<int>(comm.rank() == 0 ? large : 0, 7), 0).get().back();
      },
      options);
  CHECK(received == std::vector{7, 7, 7});
  CHECK_THAT(errors.text(), contains("[warning]") && contains("waits for rank 2"));
}

TEST_CASE("the warning and the timeout show a cycle of messages") {
  const bool sending = GENERATE(false, true);
  Options options = on_every_transport();
  options.stall_warning = 200ms;
  options.op_timeout = 1500ms;
  const Capture errors;
  const auto error = failure_of(2, options, [&](Comm& comm) {
    errors.take_over(STDERR_FILENO);
    const int other = 1 - comm.rank();
    if (sending) comm.send(std::vector<int>(large), other).get();
    comm.recv<int>(other).get();
  });
  CHECK(caused_by<TimeoutError>(error));
  for (const std::string& text : {std::string(error.what()), errors.text()}) {
    CHECK_THAT(text, contains("rank 0 -> rank 1 -> rank 0") &&
                         contains(sending ? "in send(" : "in recv("));
  }
}

TEST_CASE("sending first is a deadlock that shows its cycle") {
  Options options = on_every_transport();
  options.mode = Mode::send_first;
  constexpr std::size_t beyond_any_socket = 16 * large;
  const auto error = failure_of(3, options, [](Comm& comm) {
    comm.all_reduce(std::vector<float>(3 * beyond_any_socket)).get();
  });
  CHECK(caused_by<DeadlockError>(error));
  CHECK_THAT(error.what(), contains("rank 0 -> rank 1 -> rank 2 -> rank 0"));
}

TEST_CASE("no destructor waits on a peer when a rank throws or exits") {
  const bool exits = GENERATE(false, true);
  const auto error = failure_of(2, on_every_transport(), [&](Comm& comm) {
    const Comm group = comm.split(0, 0).get();
    if (comm.rank() == 0) sleep_for_ever();
    std::vector<float> x(large);
    const auto borrowing = comm.all_reduce_into(x, x);
    const auto owning = comm.recv<int>(0);
    if (exits) std::exit(1);  // NOLINT(concurrency-mt-unsafe)
    throw std::out_of_range("the real cause");
  });
  CHECK(error.rank() == 1);
  CHECK_THAT(error.what(), contains(exits ? "rank 1 exited with status 1"
                                          : "rank 1 threw std::out_of_range: the real cause"));
}

TEST_CASE("a reader never succeeds on a zero-copy send that was cancelled") {
  const SharedNumbers board;
  const Options pipes{.transport = Transport::pipe, .progress = Progress::caller};
  const auto error = failure_of(2, pipes, [&](Comm& comm) {
    comm.barrier().get();
    std::vector<int> x(20'000, 1);
    if (comm.rank() == 0) {
      board.await(2);
      try {
        const auto pending = comm.broadcast_into(x, 0);
        throw std::runtime_error("unwinding");
      } catch (const std::runtime_error&) {
        x.assign(x.size(), 2);
      }
      board[0] = 1;
      board.await(1);
    } else {
      board[2] = 1;
      board.await(0);
      board[1] = blamed_by(comm.broadcast_into(x, 0)) == 0 ? 1 : 2;
    }
  });
  CHECK(error.rank() == 0);
  CHECK(board[1] == 1);
}

long peak_kib() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST_CASE("a sender that runs gigabytes ahead does not fill the receiver") {
  constexpr int messages = 32'768;
  const auto growth = spawn(
      2,
      [](Comm& comm) {
        std::vector<char> buffer(64 << 10);
        comm.barrier().get();
        const long before = peak_kib();
        if (comm.rank() == 0) {
          std::vector<Future<void>> sends;
          for (int i = 0; i != messages; ++i) sends.push_back(comm.send_from(buffer, 1));
          comm.send(std::vector<int>(), 1, 9).get();
          when_all(std::move(sends)).get();
          return 0L;
        }
        comm.recv<int>(0, 9).get();  // It has to look past all 2 GiB to find this.
        const long grown = peak_kib() - before;
        for (int i = 0; i != messages; ++i) comm.recv_into(buffer, 0).get();
        return grown;
      },
      on_every_transport());
  CHECK(growth[1] < 64 << 10);
}

TEST_CASE("the run's timeout shows what each rank was doing") {
  Options options = on_every_transport();
  options.run_timeout = 1s;
  const SharedNumbers pids;
  const Body body = [&](Comm& comm) {
    pids[comm.rank()] = ::getpid();
    if (comm.rank() == 1) sleep_for_ever();
    comm.barrier().get();
  };
  std::string message;
  try {
    spawn(2, body, options);
  } catch (const TimeoutError& error) {
    message = error.what();
  }
  CHECK_THAT(message, contains("within 1 s") && contains("rank 0: in call 1, barrier(") &&
                          contains("waits for rank 1") && contains("rank 1: in no call"));
  CHECK(state_of(pids[0]) == 0);
  CHECK(state_of(pids[1]) == 0);
}

TEST_CASE("the run's timeout leaves out the time for which the job was stopped") {
  const auto stop_supervisor = [](Comm&) {
    ::kill(::getppid(), SIGSTOP);
    std::this_thread::sleep_for(4s);
    ::kill(::getppid(), SIGCONT);
    std::this_thread::sleep_for(300ms);  // So that it looks at its deadline while this rank runs.
    return std::string("finished");
  };
  CHECK(in_isolation([&] { return spawn(1, stop_supervisor, {.run_timeout = 3s})[0]; }) ==
        "finished");
}

}  // namespace
}  // namespace fault
