#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "guest/guest.hpp"
#include "support/resources.hpp"

namespace guest {
namespace {

using uvcoll::Comm;

[[noreturn]] void exit_with(int status) { std::exit(status); }  // NOLINT(concurrency-mt-unsafe)

/// True in the child. The parent waits for it, so its peers would notice whatever it did.
bool fork_and_wait() {
  const pid_t child = ::fork();
  if (child == 0) return true;
  int status = -1;
  ::waitpid(child, &status, 0);
  say("forked", std::to_string(status));
  return false;
}

void use_in_child(Job& job) {
  if (!fork_and_wait()) return;
  report("links", [] {
    return support::count_descriptors("socket:") + support::count_descriptors("memfd:") +
           support::count_shared_mappings();
  });
  report("post", [&] { return job.comm->all_reduce(1000).get(); });
  report("get", [&] { return job.ready.get(); });
  report("then", [&] { return job.ready.then([](int x) { return x; }).get(); });
  report("wait", [&] { return job.borrow.wait(), 0; });
  job.comm->abort("from the child");
  job = {};
  report("own job", [] {
    const auto sum = [](Comm& comm) { return comm.all_reduce(10).get(); };
    return uvcoll::spawn(2, sum, {.progress = uvcoll::Progress::caller})[0];
  });
  ::_exit(0);
}

}  // namespace

const std::map<std::string, Action>& actions() {
  static const auto& all = *new std::map<std::string, Action>{
      {"fork", use_in_child},
      {"fork_and_exit", [](Job&) { fork_and_wait() ? exit_with(0) : void(); }},
      {"fork_and_go_on", [](Job&) { fork_and_wait(); }},
      {"exit0", [](Job&) { exit_with(0); }},
      {"exit3", [](Job&) { exit_with(3); }},
      {"destroy_comm",
       [](Job& job) {
         (void)job.comm->send(std::vector<int>(500'000, 7), 0);
         job.comm.reset();
       }},
      {"just_destroy_comm", [](Job& job) { job.comm.reset(); }},
      {"drop_ready", [](Job& job) { job.ready = {}; }},
      {"drop_borrow", [](Job& job) { job.borrow = {}; }},
      {"abort", [](Job& job) { job.comm->abort("on purpose"); }},
      {"then",
       [](Job& job) {
         report("then", [&] { return job.ready = job.ready.then([](int x) { return x + 1; }), 0; });
       }},
      {"wait", [](Job& job) {
         report("wait", [&] { return job.comm->recv<int>(0, /*tag=*/2).get()[0]; });
       }}};
  return all;
}

}  // namespace guest
