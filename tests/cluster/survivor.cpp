// A rank that sums, and goes on after each loss, until any rank gets SIGUSR2. Its argument is how
// to join, and may be followed by another for a second job. bench/tooling/survivors.py reads its
// lines.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>
#include <uvcoll/uvcoll.hpp>
#include <vector>

#include "base/environment.hpp"
#include "loop/group_handle.hpp"

namespace {

using std::to_string;
using uvcoll::Comm;

/// So that no rank outlives a test that was killed, whatever its launcher does.
constexpr unsigned longest_life_seconds = 300;

std::atomic<int> is_asked_to_finish;

void say(std::string line) {
  std::ranges::replace(line, '\n', ' ');
  std::cout << to_string(::getpid()) + " " + line + "\n" << std::flush;
}

std::string variable(const char* name) {
  return std::string(uvcoll::detail::env_var(name).value_or(""));
}

std::vector<std::string> exchange_by_files(const std::string& prefix, int rank, int world,
                                           const std::string& mine) {
  std::filesystem::create_symlink(mine, prefix + to_string(rank));
  std::vector<std::string> texts;
  for (int other = 0; other != world; ++other) {
    while (!std::filesystem::is_symlink(prefix + to_string(other))) ::usleep(1000);
    texts.push_back(std::filesystem::read_symlink(prefix + to_string(other)));
  }
  return texts;
}

Comm join(const std::string& way) {
  if (way == "init") return uvcoll::init();
  if (way == "init_to_survive") return uvcoll::init({.survive = true});
  const int rank = std::stoi(variable("RANK"));
  const int world = std::stoi(variable("WORLD_SIZE"));
  const std::string address = variable("OWN_ADDRESS");
  if (way == "connect") {
    return uvcoll::connect(rank, world, uvcoll::Rendezvous{address, variable("UVCOLL_TOKEN")});
  }
  return uvcoll::connect(rank, world, [&, round = 0](const std::string& mine) mutable {
    return exchange_by_files(address + "/" + to_string(++round) + "-", rank, world, mine);
  });
}

std::vector<int> terms(std::size_t count, int factor) {
  std::vector<int> values(count);
  for (int place = 0; int& value : values) value = factor * (1 + (place++ % 5));
  return values;
}

/// Each origin has a bit, so that a sum shows whose terms it has.
void check_sum(Comm& comm, std::size_t count, int scale, int bits) {
  const int own = scale << comm.origin();
  const std::vector<int> in = terms(count, own);
  std::vector<int> out(count);
  uvcoll::Future<void> call = comm.all_reduce_into(in, out);
  call.wait();
  if (in != terms(count, own)) throw std::logic_error("an input has changed");
  call.get();
  if (out != terms(count, scale * bits)) throw std::logic_error("a sum is wrong");
}

void work(Comm& comm) try {
  // Said before any call, since a group may fail before its members have heard of each other.
  const auto& origin = uvcoll::detail::GroupHandle::of(comm).runtime()->state.origin;
  if (origin.generation == 1 && variable("STOPS_AFTER_REGROUP") == variable("RANK")) {
    (void)std::raise(SIGSTOP);
  }
  say("group " + to_string(origin.job) + " " + to_string(origin.generation) + " " +
      to_string(comm.rank()) + " " + to_string(comm.world()) + " " + to_string(comm.origin()) +
      (comm.is_replacement() ? " 1" : " 0"));
  std::string members;
  int bits = 0;
  for (const int member : comm.all_gather(comm.origin()).get()) {
    members += " " + to_string(member);
    bits |= 1 << member;
  }
  for (int step = 0; comm.all_reduce(is_asked_to_finish.load()).get() == 0; ++step) {
    for (const std::size_t count : {3U, 3001U, 70001U})
      check_sum(comm, count, 1 + (step % 7), bits);
    if (step == 1) say("sums" + members);  // By now it has every link that it needs.
    ::usleep(step < 2 ? 0 : 5000);
  }
} catch (const uvcoll::Error& error) {
  say(std::string("failed ") + error.what());
  if (!variable("SLOW_TO_REGROUP").empty()) ::usleep(400'000);
  throw;
}

}  // namespace

int main(int argc, char** argv) try {
  ::alarm(longest_life_seconds);
  (void)std::signal(SIGUSR2, [](int) { is_asked_to_finish = 1; });
  say("started " + variable("RANK"));
  for (const std::string& way : std::vector<std::string>(argv + 1, argv + argc)) {
    Comm comm = join(way);
    uvcoll::retry_on_loss(comm, work);
    is_asked_to_finish = 0;
  }
  say("ended well");
  if (variable("FAILS_AFTER_CLOSE") == variable("RANK")) ::_exit(3);
} catch (const uvcoll::Error& error) {
  say(std::string("ended ") + error.what());
  return 4;
} catch (const std::exception& error) {
  say(std::string("wrong ") + error.what());
  return 5;
}
