// `rank SCENARIO` is the program that the Python tests launch. It prints what it sees as a line of
// JSON; after an error of the library's, that is the error's class, and the exit status is 9.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <uvcoll/uvcoll.hpp>
#include <vector>

namespace {

using namespace std::chrono_literals;
using uvcoll::Comm;
using uvcoll::Options;

std::atomic<long> vmsplice_calls;

struct Field {
  template <class Integer>
  Field(const char* key, Integer number) : name(key), value(static_cast<long long>(number)) {}

  std::string name;
  long long value;
};

void print(std::initializer_list<Field> fields) {
  std::string line;
  for (const Field& field : fields) {
    line += (line.empty() ? "{\"" : ", \"") + field.name + "\": " + std::to_string(field.value);
  }
  std::cout << line << "}\n" << std::flush;
}

void show_options() {
  const Options options = Options::from_env();
  print({{"mode", options.mode},
         {"algorithm", options.algorithm},
         {"transport", options.transport},
         {"pipe_bytes", options.pipe_bytes},
         {"op_timeout", options.op_timeout.count()},
         {"run_timeout", options.run_timeout.count()},
         {"zero_copy", options.zero_copy},
         {"stall_warning", options.stall_warning.count()},
         {"host_timeout", options.host_timeout.count()},
         {"join_timeout", options.join_timeout.count()}});
}

void join() {
  Comm comm = uvcoll::init();
  const int sum = comm.all_reduce(comm.rank() + 1).get();
  comm.close().get();
  print({{"rank", comm.rank()}, {"world", comm.world()}, {"sum", sum}});
}

/// What carried a large all-reduce.
void show_links() {
  Comm comm = uvcoll::init();
  std::vector<float> values(200'000);
  comm.all_reduce_into(values, values).get();

  int tcp_connections = 0;
  int largest_pipe = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    sockaddr peer{};
    socklen_t size = sizeof peer;
    if (::getpeername(fd, &peer, &size) == 0 && peer.sa_family != AF_UNIX) ++tcp_connections;
    if (fd > STDERR_FILENO) largest_pipe = std::max(largest_pipe, ::fcntl(fd, F_GETPIPE_SZ));
  }
  int shared_mappings = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") != std::string::npos) ++shared_mappings;
  }
  comm.close().get();
  print({{"tcp_connections", tcp_connections},
         {"largest_pipe", largest_pipe},
         {"shared_mappings", shared_mappings},
         {"vmsplice_calls", vmsplice_calls.load()}});
}

/// Rank 0 keeps the others waiting until its standard input ends.
void hold() {
  Comm comm = uvcoll::init();
  if (comm.rank() == 0) {
    print({{"holding", 1}});
    for (std::string line; std::getline(std::cin, line);) {
    }
  }
  comm.barrier().get();
  comm.close().get();
}

/// Long enough for a short limit to pass, and too short for the default one.
void spawn_a_sleeper() {
  uvcoll::spawn(1, [](Comm&) { std::this_thread::sleep_for(45s); });
}

void fill_the_pipes() {
  Comm comm = uvcoll::init();
  (void)comm.all_reduce(std::vector<float>(200'000)).get();
}

void mismatch() {
  Comm comm = uvcoll::init();
  (void)comm.all_reduce(std::vector<float>(comm.rank() == 0 ? 2 : 3)).get();
}

/// For three ranks: one of everything that a trace shows.
void varied_calls() {
  Comm comm = uvcoll::init();
  std::vector<float> values(30'000);
  if (comm.rank() == 1) (void)comm.recv<int>(0, 7).get();
  uvcoll::Future<void> sum = comm.all_reduce_into(values, values);
  if (comm.rank() == 0) {
    sum.wait_for(50ms);  // In vain, since rank 1 is waiting for this message.
    comm.send(std::vector<int>(1), 1, 7).get();
  }
  sum.get();

  Comm part = comm.split(comm.rank() == 0 ? 0 : 1, 0).get();
  part.broadcast_into(values, 0).get();
  part.close().get();

  uvcoll::Future<std::vector<int>> never;
  if (comm.rank() == 2) never = comm.recv<int>(0, 8);
  comm.close().get();
  if (never.valid()) never.wait();
}

struct LoopOutcome {
  int sum = 0;
  bool on_loop_thread = false;
};

uvcoll::Task<LoopOutcome> work_in_loop(Comm& comm, std::thread::id loop_thread) {
  co_await comm.barrier();
  std::vector<int> values(100'000, comm.rank() + 1);
  co_await comm.all_reduce_into(values, values);
  const bool on_loop_thread = std::this_thread::get_id() == loop_thread;
  co_await comm.close();
  co_return LoopOutcome{values.back(), on_loop_thread};
}

/// The loop must advance the calls, serve the application's timer, and end by itself.
void use_own_loop() {
  uv_loop_t loop;
  uv_loop_init(&loop);
  Options options = Options::from_env();
  options.loop = &loop;
  Comm comm = uvcoll::init(options);

  uv_timer_t timer;
  uv_timer_init(&loop, &timer);
  const auto close_timer = [](uv_timer_t* fired) {
    uv_close(reinterpret_cast<uv_handle_t*>(fired), nullptr);
  };
  uv_timer_start(&timer, close_timer, 1, 0);

  bool finished = false;
  auto task = work_in_loop(comm, std::this_thread::get_id()).then([&](LoopOutcome outcome) {
    finished = true;
    return outcome;
  });
  uv_run(&loop, UV_RUN_DEFAULT);
  const bool finished_in_loop = finished;
  const LoopOutcome outcome = task.get();
  print({{"sum", outcome.sum},
         {"on_loop_thread", outcome.on_loop_thread},
         {"finished_in_loop", finished_in_loop},
         {"loop_close", uv_loop_close(&loop)}});
}

const char* class_of(const uvcoll::Error& error) {
  if (dynamic_cast<const uvcoll::MismatchError*>(&error) != nullptr) return "MismatchError";
  if (dynamic_cast<const uvcoll::DeadlockError*>(&error) != nullptr) return "DeadlockError";
  if (dynamic_cast<const uvcoll::TimeoutError*>(&error) != nullptr) return "TimeoutError";
  if (dynamic_cast<const uvcoll::PeerError*>(&error) != nullptr) return "PeerError";
  return "Error";
}

}  // namespace

/// Stands in for the C library's, to count the calls.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t vmsplice(int fd, const iovec* parts, std::size_t count, unsigned flags) {
  ++vmsplice_calls;
  return ::syscall(SYS_vmsplice, fd, parts, count, flags);
}

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> scenarios{
      {"options", show_options},  {"join", join},
      {"links", show_links},      {"hold", hold},
      {"sleep", spawn_a_sleeper}, {"fill", fill_the_pipes},
      {"mismatch", mismatch},     {"varied", varied_calls},
      {"loop", use_own_loop}};
  scenarios.at(argc == 2 ? argv[1] : "")();
} catch (const uvcoll::Error& error) {
  std::cerr << error.what() << '\n';
  std::cout << R"({"error": ")" << class_of(error) << "\"}\n";
  return 9;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 10;
}
