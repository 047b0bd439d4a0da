// A rank for the tests of clusters. Its arguments are the steps to take, and "2:STEP" is for rank 2
// alone. It reports on standard output, errors too. Unless a step says when, it calls `init` first.

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "base/environment.hpp"
#include "support/odd_locale.hpp"
#include "support/seccomp.hpp"

namespace {

using uvcoll::Comm;

/// So that no rank outlives a test that was killed, whatever its launcher does.
constexpr unsigned longest_life_seconds = 300;
/// More than the socket buffers at both ends of a connection can hold.
constexpr std::size_t flood_bytes = std::size_t{48} << 20;

void say(const std::string& line) { std::cout << line + "\n" << std::flush; }

void report(const Comm& comm, const std::string& text) {
  say("rank " + std::to_string(comm.rank()) + " of " + std::to_string(comm.world()) + ": " + text);
}

/// Sums of these depend on the order of addition.
template <class T>
std::vector<T> noise(std::size_t count, int rank) {
  std::minstd_rand random(static_cast<unsigned>(rank) + 1);
  std::vector<T> values(count);
  for (T& value : values) value = T((static_cast<float>(random() % 200001) / 977.0F) - 100.0F);
  return values;
}

template <class T>
std::string digest(const std::vector<T>& values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                               values.size() * sizeof(T));
  return std::to_string(std::hash<std::string_view>()(bytes));
}

template <class T>
void call_everything(Comm& comm, const std::string& type, std::size_t count) {
  const int rank = comm.rank();
  const int world = comm.world();
  const std::vector<T> x = noise<T>(count, rank);
  const std::vector<T> part = noise<T>((count / 8) + static_cast<std::size_t>(rank), rank);
  const auto show = [&](const std::string& call, const std::vector<T>& result) {
    report(comm, call + " " + std::to_string(count) + " " + type + " " + digest(result));
  };
  show("all_reduce", comm.all_reduce(x).get());
  show("mean", comm.all_reduce(x, uvcoll::Op::mean).get());
  show("reduce_scatter", comm.reduce_scatter(x).get());
  show("reduce", comm.reduce(x, world - 1).get());
  show("exclusive_scan", comm.exclusive_scan(x).get());
  show("inclusive_scan", comm.inclusive_scan(x).get());
  show("broadcast", comm.broadcast(x, 1).get());
  show("scatter", comm.scatter(x, 1).get());
  show("all_gather", comm.all_gather(part).get());
  show("gather", comm.gather(part, 1).get());
  const std::vector<std::vector<T>> parts(static_cast<std::size_t>(world), part);
  for (const auto& received : comm.all_to_all(parts).get()) show("all_to_all", received);
  auto sent = comm.send(x, (rank + 1) % world);
  show("recv", comm.recv<T>((rank + world - 1) % world).get());
  sent.get();
  show("split", comm.split(rank % 2, -rank).get().all_reduce(x).get());
  comm.barrier().get();
}

void everything(Comm& comm) {
  for (const std::size_t count : {1U, 37U, 3001U, 300007U}) {
    call_everything<float>(comm, "float32", count);
    call_everything<uvcoll::bfloat16>(comm, "bfloat16", count);
  }
}

/// Rank 0 sends to the last rank without waiting to be asked, as a broadcast's root does.
void flood(Comm& comm) {
  std::vector<std::uint8_t> bytes(flood_bytes, comm.rank() == 0 ? 7 : 0);
  comm.broadcast_into(bytes, 0).get();
  report(comm, "flooded with " + std::to_string(bytes.back()));
}

void repeat_for_ever(Comm& comm) {
  const std::vector<float> x(100000);
  comm.all_reduce(x).get();
  say("ready");
  while (true) {
    comm.all_reduce(x).get();
    ::usleep(20000);
  }
}

void use_up_descriptors() {
  while (::dup(STDIN_FILENO) >= 0) {
  }
}

const std::map<std::string, std::function<void(Comm&)>>& steps() {
  static const std::map<std::string, std::function<void(Comm&)>> all{
      {"sum", [](Comm& comm) { report(comm, std::to_string(comm.all_reduce(comm.rank()).get())); }},
      {"sum_floats", [](Comm& comm) { comm.all_reduce(1.0F).get(); }},
      {"large_sum", [](Comm& comm) { comm.all_reduce(std::vector<float>(100000)).get(); }},
      {"broadcast", [](Comm& comm) { comm.broadcast(std::vector<float>(300), 0).get(); }},
      {"barrier", [](Comm& comm) { comm.barrier().get(); }},
      {"everything", everything},
      {"flood", flood},
      {"repeat", repeat_for_ever},
      {"recv", [](Comm& comm) { comm.recv<int>((comm.rank() + 1) % comm.world()).get(); }},
      {"ready", [](Comm&) { say("ready"); }},
      {"await_input", [](Comm&) { std::cin.get(); }},
      {"use_up_descriptors", [](Comm&) { use_up_descriptors(); }},
      {"exit", [](Comm&) { std::exit(0); }},  // NOLINT(concurrency-mt-unsafe)
      {"kill", [](Comm&) { (void)std::raise(SIGKILL); }},
  };
  return all;
}

std::string type_of(const std::exception& error) {
  if (dynamic_cast<const uvcoll::UsageError*>(&error) != nullptr) return "UsageError";
  if (dynamic_cast<const uvcoll::MismatchError*>(&error) != nullptr) return "MismatchError";
  if (dynamic_cast<const uvcoll::TimeoutError*>(&error) != nullptr) return "TimeoutError";
  return dynamic_cast<const uvcoll::PeerError*>(&error) != nullptr ? "PeerError" : "Error";
}

void report_error(const std::exception& error) { say(type_of(error) + ": " + error.what()); }

std::string variable(const char* name) {
  return std::string(uvcoll::detail::env_var(name).value_or(""));
}

void* load_mpi_steps() {
  void* library = ::dlopen(variable("MPI_STEPS").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error("cannot load MPI_STEPS");
  return library;
}

void try_init(const uvcoll::Options& options = uvcoll::Options::from_env()) try {
  (void)uvcoll::init(options);
  say("joined");
} catch (const uvcoll::Error& error) {
  report_error(error);
}

void init_in_child() {
  const pid_t child = ::fork();
  if (child == 0) {
    try_init();
    ::_exit(0);
  }
  ::waitpid(child, nullptr, 0);
}

using Job = std::optional<Comm>;

void close(Job& job) {
  if (job) job->close().get();
}

void connect(Job& job) {
  job = uvcoll::connect(
      std::stoi(variable("OWN_RANK")), std::stoi(variable("OWN_WORLD")),
      uvcoll::Rendezvous{variable("OWN_ADDRESS"), variable("OWN_TOKEN"), variable("OWN_IFACE")});
}

/// Its exchange waits for a line of input, and then finds that this rank is alone.
void connect_slowly(Job& job) {
  job = uvcoll::connect(0, 1, [first = true](const std::string& mine) mutable {
    if (std::exchange(first, false)) std::cin.get();
    return std::vector{mine};
  });
}

/// Of two ranks. After the first round, rank 1 takes longer to read than its peer waits at first.
void connect_by_files(Job& job) {
  const int rank = std::stoi(variable("OWN_RANK"));
  job = uvcoll::connect(rank, 2, [rank, round = 0](const std::string& mine) mutable {
    const std::string prefix = variable("OWN_ADDRESS") + "/" + std::to_string(++round) + "-";
    std::filesystem::create_symlink(mine, prefix + std::to_string(rank));
    while (!std::filesystem::is_symlink(prefix + std::to_string(1 - rank))) ::usleep(1000);
    if (rank == 1 && round > 1) ::usleep(1'500'000);
    return std::vector<std::string>{std::filesystem::read_symlink(prefix + "0"),
                                    std::filesystem::read_symlink(prefix + "1")};
  });
}

/// The child becomes rank 1, and joins only once its parent, as rank 0, has begun to.
void fork_rank_1() {
  if (::fork() != 0) return;
  ::setenv("RANK", "1", 1);  // NOLINT(concurrency-mt-unsafe)
  ::usleep(100'000);
}

/// The steps that need no open job.
const std::map<std::string, std::function<void(Job&)>>& process_steps() {
  static const std::map<std::string, std::function<void(Job&)>> all{
      {"init", [](Job& job) { job = uvcoll::init(); }},
      {"connect", connect},
      {"connect_slowly", connect_slowly},
      {"connect_by_files", connect_by_files},
      {"close", close},
      {"try_init", [](Job&) { try_init(); }},
      {"hasty_init", [](Job&) { try_init({.join_timeout = std::chrono::milliseconds(50)}); }},
      {"init_in_child", [](Job&) { init_in_child(); }},
      {"fork_rank_1", [](Job&) { fork_rank_1(); }},
      {"odd_locale", [](Job&) { use_odd_locale(); }},
      {"await_child", [](Job&) { ::wait(nullptr); }},
      {"load_mpi", [](Job&) { load_mpi_steps(); }},
      {"_exit", [](Job& job) { job.reset(), ::_exit(0); }},
  };
  return all;
}

void take_step(const std::string& word, Job& job) {
  if (const std::size_t colon = word.find(':'); colon != std::string::npos) {
    if (std::stoi(word) == job->rank()) take_step(word.substr(colon + 1), job);
  } else if (const std::string prefix = "recv_from_"; word.starts_with(prefix)) {
    job->recv<int>(std::stoi(word.substr(prefix.size()))).get();
  } else if (word.starts_with("mpi_")) {
    reinterpret_cast<void (*)()>(::dlsym(load_mpi_steps(), ("step_" + word).c_str()))();
  } else if (process_steps().contains(word)) {
    process_steps().at(word)(job);
  } else {
    steps().at(word)(*job);
  }
}

}  // namespace

#ifdef __SANITIZE_ADDRESS__
// UBSan opens a pipe to check a vptr, and calls it invalid if it cannot. So it may exceed the limit
// after `use_up_descriptors`. uvcoll and libuv call pipe2, and may not.
extern "C" [[gnu::visibility("default")]] int pipe(int ends[2]) noexcept {
  if (::pipe2(ends, 0) == 0) return 0;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
  const int result = ::pipe2(ends, 0);
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return result;
}
#endif

int main(int argc, char** argv) try {
  ::alarm(longest_life_seconds);
  if (uvcoll::detail::env_var("NO_FLOCK")) deny(SYS_flock, ENOSYS);
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto joins = [](const std::string& word) {
    return word == "init" || word.starts_with("connect");
  };
  Job job;
  if (std::ranges::none_of(words, joins)) job = uvcoll::init();
  for (const std::string& word : words) take_step(word, job);
  close(job);
} catch (const std::exception& error) {
  report_error(error);
  return 4;
}

/// libpmix leaks a few strings of its own.
#pragma GCC visibility push(default)
extern "C" const char* __lsan_default_suppressions() { return "leak:libpmix"; }
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }
#pragma GCC visibility pop
