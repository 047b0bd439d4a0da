// Sandboxes, crowded cores and strangers that connect.

#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <vector>

#include "faults/fault.hpp"
#include "launch/process.hpp"
#include "support/seccomp.hpp"
#include "support/temporary_directory.hpp"

namespace fault {
namespace {

bool sums_correctly(Comm& comm, std::size_t count) {
  std::vector<int> x(count);
  std::iota(x.begin(), x.end(), 0);
  std::vector<int> expected = x;
  for (int& value : expected) value *= comm.world();
  return comm.all_reduce(x).get() == expected;
}

TEST_CASE("denied system calls change no result") {
  const Options options = on_every_transport();
  const auto calls =
      GENERATE(std::vector<unsigned>{SYS_memfd_create},
               std::vector<unsigned>{SYS_fallocate, detail::pidfd_open_call},
               std::vector<unsigned>{SYS_memfd_create, SYS_vmsplice, SYS_process_vm_readv});
  CHECK(in_isolation([&] {
          for (const unsigned call : calls) deny(call);
          const auto right =
              spawn(3, [](Comm& comm) { return sums_correctly(comm, 1'000'000); }, options);
          return std::string(right == std::vector(3, true) ? "right" : "wrong");
        }) == "right");
}

TEST_CASE("limits on files and address space fail no job that uses shared buffers") {
  const auto [resource, limit] = GENERATE(table<decltype(RLIMIT_AS), rlim_t>(
      {{RLIMIT_FSIZE, 140'000'000}, {RLIMIT_FSIZE, 5'000'000'000}, {RLIMIT_AS, 600'000'000}}));
  const std::string outcome = in_isolation([resource = resource, limit = limit] {
    // A sanitizer has mapped terabytes already.
    const rlim_t mapped = std::stoull(contents_of("/proc/self/statm")) * 4096;
    const rlim_t most = limit + (resource == RLIMIT_AS ? mapped : 0);
    const rlimit both{most, most};
    ::setrlimit(resource, &both);
    const auto right = spawn(4, [](Comm& comm) {
      bool all_right = true;
      for (std::size_t count = 4'000'000; count < 8'000'000; count += 1'000'000) {
        std::pmr::vector<int> x(count, 1, comm.memory());
        comm.all_reduce_into(x, x).get();
        all_right &= x.back() == 4;
      }
      return all_right;
    });
    return std::string(right == std::vector(4, true) ? "right" : "wrong");
  });
  CHECK(outcome == "right");
}

TEST_CASE("a trace is whole where files cannot be locked") {
  constexpr int world = 4;
  const bool one_is_killed = GENERATE(false, true);
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "trace.json";
  const std::string outcome = in_isolation([&]() -> std::string {
    deny(SYS_flock, ENOSYS);
    ::setenv("UVCOLL_TRACE", path.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread.
    try {
      spawn(world, [&](Comm& comm) {
        for (int call = 0; call != 2000; ++call) comm.barrier().get();
        if (one_is_killed && comm.rank() == 1) (void)std::raise(SIGKILL);
      });
    } catch (const RankError&) {
      return "failed";
    }
    return "succeeded";
  });
  CHECK(outcome == (one_is_killed ? "failed" : "succeeded"));

  const auto trace = nlohmann::json::parse(contents_of(path));
  std::map<int, int> barriers_by_process;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.value("name", "") == "barrier") ++barriers_by_process[event.at("pid").get<int>()];
  }
  CHECK(barriers_by_process.size() == world);
  if (one_is_killed) return;
  for (const auto& [process, barriers] : barriers_by_process) CHECK(barriers == 2000);
}

TEST_CASE("a job has no file that could be left behind") {
  const std::string before = contents_of("/proc/self/maps");
  const auto seen = spawn(
      2,
      [&](Comm& comm) {
        sums_correctly(comm, 1000);
        comm.send(std::vector{1}, 1 - comm.rank()).get();
        comm.recv<int>(1 - comm.rank()).get();
        std::istringstream maps(contents_of("/proc/self/maps"));
        std::string new_files;
        for (std::string line; std::getline(maps, line);) {
          const std::size_t path = line.find('/');
          if (path != std::string::npos && before.find(line.substr(path)) == std::string::npos) {
            new_files += line.substr(path) + "\n";
          }
        }
        return new_files;
      },
      {.transport = Transport::shm, .progress = Progress::caller});
  const std::string in_memory = "/memfd:uvcoll (deleted)\n";
  CHECK(seen[0] == in_memory + in_memory + in_memory);  // The host's, and a ring each way.
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// These two bound processor time, which a busy machine does not inflate, and with a wide margin.

TEST_CASE("ranks that share a core do not spin through their time slices") {
  constexpr int calls = 2000;
  const auto spent = spawn(
      8,
      [](Comm& comm) {
        cpu_set_t one{};
        CPU_SET(comm.broadcast(std::vector{static_cast<std::size_t>(::sched_getcpu())}, 0).get()[0],
                &one);
        ::sched_setaffinity(0, sizeof(one), &one);
        const double before = cpu_seconds();
        for (int i = 0; i != calls; ++i) comm.barrier().get();
        return cpu_seconds() - before;
      },
      on_every_transport());
  CHECK(spent[0] / calls < 1e-3);
}

TEST_CASE("a rank that waits uses next to no processor time") {
  Options options = on_every_transport();
  options.progress = GENERATE(Progress::thread, Progress::caller);
  const auto spent = spawn(
      2,
      [](Comm& comm) {
        comm.barrier().get();
        if (comm.rank() == 1) std::this_thread::sleep_for(1s);
        const double before = cpu_seconds();
        comm.barrier().get();
        return cpu_seconds() - before;
      },
      options);
  CHECK(spent[0] < 0.1);
}

long sleeps_of_this_thread() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;  // NOLINT(*-union-access)
}

TEST_CASE("a rank sleeps in a wait if and only if its way of waiting says so") {
  const Wait wait = GENERATE(Wait::adaptive, Wait::spin, Wait::sleep);
  CAPTURE(to_string(wait));
  const SharedNumbers waiting;
  // Now and then the kernel blocks a thread, for a page or a lock of its own. The library would
  // sleep in every one of these waits.
  const auto fewest_sleeps = [&](Comm& comm) {
    long fewest = LONG_MAX;
    for (int turn = 0; turn != 4; ++turn) {
      comm.barrier().get();
      if (comm.rank() == 1) {
        waiting.await(turn);
        std::this_thread::sleep_for(200ms);
      }
      const long before = sleeps_of_this_thread();
      if (comm.rank() == 0) waiting[turn] = 1;
      comm.barrier().get();
      fewest = std::min(fewest, sleeps_of_this_thread() - before);
    }
    return fewest;
  };
  const auto sleeps = spawn(2, fewest_sleeps, {.progress = Progress::caller, .wait = wait});
  CHECK((sleeps[0] == 0) == (wait == Wait::spin));
}

TEST_CASE("every way of waiting joins links and notices a mismatch and a death") {
  Options options = on_every_transport();
  options.wait = GENERATE(Wait::spin, Wait::sleep);
  options.progress = GENERATE(Progress::thread, Progress::caller);
  CAPTURE(to_string(options.wait), options.progress);
  CHECK(caused_by<MismatchError>(failure_of(3, options, [](Comm& comm) {
    if (!sums_correctly(comm, 100'000)) throw std::logic_error("a wrong sum");
    comm.send(std::vector{1}, (comm.rank() + 1) % 3).get();
    comm.recv<int>((comm.rank() + 2) % 3).get();
    comm.broadcast(1, (comm.rank() + 1) % 3).get();  // Nobody sends.
  })));
  const RankError death = failure_of(2, options, [](Comm& comm) {
    if (comm.rank() == 1) (void)std::raise(SIGKILL);
    comm.barrier().get();
  });
  CHECK(death.rank() == 1);
}

TEST_CASE("a rank that is killed or stopped among shared buffers is named") {
  const int world = GENERATE(2, 20);
  const int signal = GENERATE(SIGKILL, SIGSTOP);
  const int victim = GENERATE(0, 1);
  CAPTURE(world, signal, victim);
  const RankError error =
      failure_of(world, {.op_timeout = signal == SIGSTOP ? 1s : 0s}, [&](Comm& comm) {
        std::pmr::vector<int> x(100'000, comm.memory());
        for (int call = 0;; ++call) {
          std::ranges::fill(x, call);
          Future<void> sum = comm.all_reduce_into(x, x);
          if (call == 3 && comm.rank() == victim) (void)std::raise(signal);
          sum.get();
          if (std::ranges::count(x, call * world) != std::ssize(x))
            throw std::logic_error("a wrong sum");
        }
      });
  const std::string name = "rank " + std::to_string(victim);
  CHECK_THAT(error.what(),
             contains(name + (signal == SIGKILL ? " was killed" : ": does not answer")));
}

TEST_CASE("writing to a rank that has gone is an error and not SIGPIPE") {
  Options options = on_every_transport();
  options.progress = Progress::caller;  // So that the writes come before the news.
  const SharedNumbers board;
  const auto error = failure_of(2, options, [&](Comm& comm) {
    comm.barrier().get();
    if (comm.rank() == 1) {
      board.await(0);
      board[1] = ::getpid();
      ::_exit(9);
    }
    board[0] = 1;
    board.await(1);
    while (state_of(board[1]) != 0) std::this_thread::sleep_for(1ms);
    const auto over_a_new_link = comm.send(std::vector<int>(10), 1);
    board[2] = blamed_by(comm.broadcast(std::vector<int>(1'000'000), 0));
  });
  CHECK(board[2] == 1);
  CHECK_THAT(error.what(), contains("rank 1 exited with status 9"));
}

/// Connects to the listener that this very rank has open.
detail::Descriptor call_own_listener() {
  for (int fd = 0; fd != 1024; ++fd) {
    int listening = 0;
    socklen_t size = sizeof(listening);
    if (::getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 || listening == 0)
      continue;
    sockaddr_storage address{};
    size = sizeof(address);
    ::getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size);
    detail::Descriptor socket(::socket(address.ss_family, SOCK_STREAM, 0));
    if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), size) == 0) return socket;
  }
  throw std::runtime_error("found no listener");
}

TEST_CASE("callers that close or send junk or stay silent are dropped") {
  const auto right = spawn(
      2,
      [](Comm& comm) {
        call_own_listener();
        const detail::Descriptor junk = call_own_listener();
        const std::string noise(300, 'x');
        ::send(junk.get(), noise.data(), noise.size(), MSG_NOSIGNAL);
        std::vector<detail::Descriptor> silent(100);
        for (auto& socket : silent) socket = call_own_listener();

        const auto is_dropped = [](const detail::Descriptor& socket) {
          std::array<char, 256> ignored{};
          ssize_t count = 1;
          while (count > 0) count = ::recv(socket.get(), ignored.data(), ignored.size(), 0);
          return count == 0 || errno == ECONNRESET;
        };
        return is_dropped(junk) && is_dropped(silent[0]) && sums_correctly(comm, 1000);
      },
      on_every_transport());
  CHECK(right == std::vector{true, true});
}

}  // namespace
}  // namespace fault
