// A rank for the tests of launchers: `uvcoll_scenario NAME [RANK]` does one thing, or has that rank
// do one thing wrong.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "support/odd_locale.hpp"

namespace {

using uvcoll::Comm;

void say(const std::string& line) { std::cout << line + "\n" << std::flush; }

void sum(Comm& comm) {
  const int total = comm.all_reduce(comm.rank()).get();
  say("rank " + std::to_string(comm.rank()) + " of " + std::to_string(comm.world()) + ": " +
      std::to_string(total));
}

[[noreturn]] void idle() {
  say("idle " + std::to_string(::getpid()));
  while (true) ::pause();
}

[[noreturn]] void exit_with(int status) { std::exit(status); }  // NOLINT(concurrency-mt-unsafe)

void init_in_child() {
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      (void)uvcoll::init();
    } catch (const uvcoll::UsageError& error) {
      say(error.what());
    }
    ::_exit(0);
  }
  ::waitpid(child, nullptr, 0);
}

/// Each job sums its own number. The `Comm` of the one before lives on meanwhile.
void make_jobs(int count) {
  use_odd_locale();
  std::optional<Comm> comm;
  int total = 0;
  for (int job = 1; job <= count; ++job) {
    comm = uvcoll::init();
    total += comm->all_reduce(job).get();
    comm->close().get();
  }
  say("total " + std::to_string(total));
}

/// What the odd rank does after a first barrier, while the others go on to `sum`.
/// Rank 1 serves. Rank 0 exits, so rank 2 closes the whole job alone, and then waits for the
/// server.
void serve_leavers() {
  Comm comm = uvcoll::init();
  Comm pair = comm.split(comm.rank() == 0 ? 0 : 1, 0).get();
  comm.barrier().get();
  if (comm.rank() == 1) {
    pair.barrier().get();
    while (true) say("served rank " + std::to_string(comm.recv_any<int>().get().source));
  }
  comm.send(0, 1).get();
  if (comm.rank() == 0) exit_with(0);
  comm.close().get();
  pair.barrier().get();
  pair.barrier().get();
}

const std::map<std::string, std::function<void(Comm&)>>& scenarios() {
  static const std::map<std::string, std::function<void(Comm&)>> all{
      {"sum", sum},
      {"throw", [](Comm&) { throw std::runtime_error("bad batch"); }},
      {"kill", [](Comm&) { (void)std::raise(SIGKILL); }},
      {"return", [](Comm&) {}},
      {"exit0", [](Comm&) { exit_with(0); }},
      {"exit7", [](Comm&) { exit_with(7); }},
      {"mismatch", [](Comm& comm) { comm.all_reduce(1.0F).get(); }},
      {"idle", [](Comm&) { idle(); }},
      {"sum_then_exit", [](Comm& comm) { sum(comm), exit_with(0); }},
      {"init_again", [](Comm&) { (void)uvcoll::init(); }},
      {"init_in_child", [](Comm& comm) { init_in_child(), sum(comm); }},
      {"await_input", [](Comm& comm) { say("waiting"), std::cin.get(), sum(comm); }},
  };
  return all;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "static") {
    static Comm comm = uvcoll::init();
    comm.barrier().get();
    if (comm.rank() == 0) exit_with(7);
    idle();
  }
  if (words[0] == "jobs") {
    make_jobs(std::stoi(words.at(1)));
    return 0;
  }
  if (words[0] == "serve_leavers") {
    serve_leavers();
    return 0;
  }
  if (words[0] == "child_between_jobs") {
    make_jobs(1);
    init_in_child();
    make_jobs(1);
    return 0;
  }
  Comm comm = uvcoll::init();
  comm.barrier().get();
  const bool odd = words.size() > 1 && comm.rank() == std::stoi(words[1]);
  scenarios().at(odd ? words[0] : "sum")(comm);
} catch (const uvcoll::Error& error) {
  std::cerr << error.what() + std::string("\n");
  return 4;
} catch (const std::exception& error) {
  std::cerr << error.what() + std::string("\n");
  return 3;
}
