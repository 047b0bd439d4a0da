// `spawn` as a guest in its caller's process.

#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <iostream>
#include <vector>

#include "faults/fault.hpp"
#include "support/resources.hpp"

namespace fault {
namespace {

int sum_of_ranks(int world, const Options& options = {}) {
  return spawn(
             world, [](Comm& comm) { return comm.all_reduce(comm.rank()).get(); }, options)
      .back();
}

TEST_CASE("the first cause is reported and not its consequences") {
  const auto error = failure_of(4, on_every_transport(), [](Comm& comm) {
    comm.barrier().get();
    if (comm.rank() == 2) throw std::domain_error("bad batch");
    comm.barrier().get();
  });
  CHECK(error.rank() == 2);
  CHECK_THAT(error.what(), contains("rank 2 threw std::domain_error: bad batch"));
}

TEST_CASE("ranks have their grace after a failure, and no more") {
  const SharedNumbers saved;
  Options options;
  options.grace = 3s;
  const auto error = failure_of(3, options, [&](Comm& comm) {
    if (comm.rank() == 2) throw std::domain_error("bad batch");
    if (comm.rank() == 1) ::pause();
    try {
      comm.barrier().get();
    } catch (const PeerError&) {
      ::usleep(1'000'000);
      saved[0] = 1;
    }
  });
  CHECK(error.rank() == 2);
  CHECK(saved[0] == 1);
}

TEST_CASE("ranks die with their parent") {
  constexpr int world = 3;
  const SharedNumbers pids;
  const Progress progress = GENERATE(Progress::thread, Progress::caller);
  const auto parent = [&] {
    const Body body = [&](Comm& comm) {
      pids[comm.rank()] = ::getpid();
      for (int rank = 0; rank != world; ++rank) pids.await(rank);
      if (comm.rank() == 0) ::kill(::getppid(), SIGKILL);
      sleep_for_ever();
    };
    spawn(world, body, {.progress = progress});
    return std::string();
  };
  CHECK_THROWS_WITH(in_isolation(parent), contains("SIGKILL"));
  for (int rank = 0; rank != world; ++rank) {
    const auto alive = [&] { return state_of(pids[rank]) != 0 && state_of(pids[rank]) != 'Z'; };
    for (int tries = 0; tries != 20'000 && alive(); ++tries) std::this_thread::sleep_for(1ms);
    CHECK_FALSE(alive());
  }
}

TEST_CASE("the caller's output is not doubled and its exit handlers do not run in ranks") {
  const Capture output;
  in_isolation([&] {
    std::cout.flush();
    output.take_over(STDOUT_FILENO);
    (void)std::atexit([] { std::printf("[handler]"); });
    std::printf("[before]");
    spawn(2, [](Comm&) { std::printf("[rank]"); });
    failure_of(1, {}, [](Comm&) {
      std::cout << "[exiting]";
      std::exit(3);  // NOLINT(concurrency-mt-unsafe)
    });
    return std::string();
  });
  CHECK(output.text() == "[before][rank][rank][exiting]");
}

TEST_CASE("the caller keeps its own children") {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(42);
  CHECK(sum_of_ranks(3) == 3);
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(WEXITSTATUS(status) == 42);
}

std::vector<void (*)(int)> dispositions() {
  std::vector<void (*)(int)> handlers;
  for (int signal = 1; signal != SIGSYS; ++signal) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

TEST_CASE("no disposition changes and no descriptor is left") {
  sum_of_ranks(1);  // libuv keeps one pipe for the life of the process.
  const auto handlers = dispositions();
  const auto descriptors = support::count_descriptors();
  CHECK(sum_of_ranks(4) == 6);
  CHECK(failure_of(2, {}, [](Comm&) { std::abort(); }).rank() >= 0);
  CHECK(dispositions() == handlers);
  CHECK(support::count_descriptors() == descriptors);
}

TEST_CASE("a caller that ignores SIGCHLD still gets results and failures") {
  const std::string outcome = in_isolation([] {
    (void)std::signal(SIGCHLD, SIG_IGN);
    const Body dies = [](Comm& comm) { comm.rank() == 1 ? ::_exit(5) : comm.barrier().get(); };
    return std::to_string(sum_of_ranks(3)) + " " + failure_of(2, {}, dies).what();
  });
  CHECK_THAT(outcome, contains("3 rank 1 ended"));
}

TEST_CASE("two jobs at once do not collide") {
  const auto sums = spawn(2,
                          [](Comm& comm) {
                            comm.barrier().get();
                            return sum_of_ranks(3 + comm.rank(), {.progress = Progress::caller});
                          },
                          {.progress = Progress::caller});
  CHECK(sums == std::vector{3, 6});
}

void become_ordinary_user(rlim_t open_files) {
  constexpr uid_t nobody = 65534;
  const rlimit limit{open_files, open_files};
  if (::setrlimit(RLIMIT_NOFILE, &limit) != 0 || (::geteuid() == 0 && ::setuid(nobody) != 0)) {
    throw std::runtime_error("could not drop privileges");
  }
}

TEST_CASE("64 ranks work for an ordinary user with 1024 descriptors") {
  const Options options = on_every_transport();
  const std::string verdicts = in_isolation([&] {
    become_ordinary_user(1024);
    const auto right = spawn(
        64,
        [](Comm& comm) {
          const std::vector<int> ones(100'000, 1);
          std::vector<int> to_each(64, comm.rank());
          std::vector<int> from_each(64);
          comm.all_to_all_into(to_each, from_each).get();
          return comm.all_reduce(ones).get().back() == 64 && from_each[63] == 63 ? 'y' : 'n';
        },
        options);
    return std::string(right.begin(), right.end());
  });
  CHECK(verdicts == std::string(64, 'y'));
}

TEST_CASE("a limit that cannot be met is refused at the start") {
  const auto refusal = [](int world, const Options& options) {
    return in_isolation([&]() -> std::string {
      become_ordinary_user(100);
      try {
        return std::to_string(sum_of_ranks(world, options));
      } catch (const UsageError& error) {
        return error.what();
      }
    });
  };
  CHECK_THAT(refusal(64, {}), contains("64 ranks need") && contains("`ulimit -n` allows 100"));
  CHECK_THAT(refusal(2, {.pipe_bytes = 1U << 30U}), contains("fs.pipe-max-size"));
  CHECK_THAT(refusal(0, {}), contains("must be 1 to 4096"));
  CHECK_THAT(refusal(4097, {}), contains("must be 1 to 4096"));
}

}  // namespace
}  // namespace fault
