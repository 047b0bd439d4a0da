// A rank for the tests of clusters. Its arguments are the steps to take, and "2:STEP" is for rank 2
// alone. It reports on standard output, errors too.

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "base/environment.hpp"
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

const std::map<std::string, std::function<void(Comm&)>>& steps() {
  static const std::map<std::string, std::function<void(Comm&)>> all{
      {"sum", [](Comm& comm) { report(comm, std::to_string(comm.all_reduce(comm.rank()).get())); }},
      {"sum_floats", [](Comm& comm) { comm.all_reduce(1.0F).get(); }},
      {"barrier", [](Comm& comm) { comm.barrier().get(); }},
      {"everything", everything},
      {"flood", flood},
      {"repeat", repeat_for_ever},
      {"recv", [](Comm& comm) { comm.recv<int>((comm.rank() + 1) % comm.world()).get(); }},
      {"ready", [](Comm&) { say("ready"); }},
      {"await_input", [](Comm&) { std::cin.get(); }},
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

}  // namespace

int main(int argc, char** argv) try {
  ::alarm(longest_life_seconds);
  if (uvcoll::detail::env_var("NO_FLOCK")) deny(SYS_flock, ENOSYS);
  Comm comm = uvcoll::init();
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    const std::size_t colon = word.find(':');
    if (colon == std::string::npos) {
      steps().at(word)(comm);
    } else if (std::stoi(word) == comm.rank()) {
      steps().at(word.substr(colon + 1))(comm);
    }
  }
  comm.close().get();
} catch (const std::exception& error) {
  say(type_of(error) + ": " + error.what());
  return 4;
}

/// libpmix leaks a few strings of its own.
extern "C" const char* __lsan_default_suppressions() { return "leak:libpmix"; }
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }
