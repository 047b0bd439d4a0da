#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <uvcoll/errors.hpp>
#include <uvcoll/spawn.hpp>

#include "launch/environment.hpp"
#include "launch/rank_report.hpp"
#include "launch/roster.hpp"
#include "launch/supervisor.hpp"
#include "loop/membership.hpp"

namespace uvcoll::detail {

namespace {

using Body = std::function<Encoded(Comm&)>;

void flush_output() {
  std::cout.flush();
  std::clog.flush();
  (void)std::fflush(nullptr);
}

/// Leaves without running the exit handlers and static destructors, which are the parent's.
[[noreturn]] void end_rank(int status) {
  flush_output();
  ::_exit(status);
}

[[noreturn]] void be_rank(Placement placement, const Descriptor& report, const Body& body,
                          const Options& options, const Diagnostics& diagnostics) noexcept {
  // Handlers run last in, first out, so this one ends a rank that calls `exit` before the others.
  (void)::on_exit([](int status, void*) { end_rank(status); }, nullptr);
  start_tracing_throws();
  // Never destroyed, so that an exception is reported before peers can hear that this rank left.
  std::optional<Comm> comm;
  std::shared_ptr<Runtime> runtime;
  bool returned = false;
  try {
    runtime = Runtime::start(std::move(placement), options, diagnostics);
    const Encoded result = body(comm.emplace(Membership::whole_job(runtime)));
    returned = true;
    runtime->finish();
    report_result(report, result);
    end_rank(0);
  } catch (...) {
    Thrown thrown = Thrown::current();
    if (returned)
      thrown = {thrown.type + " on closing", thrown.what, {}};  // No frame is the user's.
    report_thrown(report, thrown);
    if (runtime) runtime->flush_trace();
    end_rank(1);
  }
}

std::vector<RankProcess> fork_ranks(int world, const Body& body, const Options& options) {
  const Diagnostics diagnostics = diagnostics_from_env();
  const pid_t parent = ::getpid();
  Roster roster(world);
  flush_output();  // Or each rank would write it again.
  while (!roster.complete()) {
    Placement placement = roster.place_next();
    Pipe report = Pipe::open(0);
    ::fcntl(report.read_end.get(), F_SETFL, O_NONBLOCK);
    const pid_t child = ::fork();
    if (child < 0) throw_errno(fmt::format("fork rank {} of {}", placement.rank, world));
    if (child == 0) {
      die_with_parent(parent);
      roster.disown();
      report.read_end = {};
      be_rank(std::move(placement), report.write_end, body, options, diagnostics);
    }
    roster.add(Process(child, false), std::move(report.read_end));
  }
  return roster.take();
}

std::optional<std::string> find_fault(const Ending& ending) {
  if (const auto thrown = thrown_in(ending.report)) {
    return fmt::format("threw {}{}{}", thrown->type, thrown->what.empty() ? "" : ": ",
                       thrown->what);
  }
  if (holds_result(ending.report) && ending.exit.clean()) return std::nullopt;
  return ending.exit.describe() + (ending.exit.clean() ? " before its function returned" : "");
}

[[noreturn]] void throw_rank_error(const Failure& cause, const Ending& ending) {
  std::string text = cause.message;
  const auto thrown = thrown_in(ending.report);
  if (ending.fault && (thrown || !ending.stopped_by_us)) {
    text = fmt::format("rank {} {}", cause.rank, *ending.fault);
    if (text.find(cause.message) == std::string::npos) text += "\nafter: " + cause.message;
  }
  if (thrown && !thrown->trace.empty()) text += "\nthrown at:" + describe(thrown->trace);
  throw RankError(cause.rank, text, cause.as_exception());
}

}  // namespace

std::vector<Encoded> spawn_ranks(int world, const Body& body, const Options& options) {
  check_options(options);
  if (options.loop != nullptr) {
    throw UsageError("spawn: Options::loop is for init, since a libuv loop does not survive fork");
  }
  const Supervisor::Policy policy{options.run_timeout, Clock::now(), {}, find_fault};
  std::vector<RankProcess> ranks = fork_ranks(world, body, options);
  EventLoop loop;
  Verdict verdict = Supervisor(loop, std::move(ranks), policy).run();

  if (verdict.timeout) throw TimeoutError(*verdict.timeout);
  if (verdict.cause) {
    throw_rank_error(*verdict.cause,
                     verdict.endings[static_cast<std::size_t>(verdict.cause->rank)]);
  }
  std::vector<Encoded> results;
  results.reserve(verdict.endings.size());
  for (Ending& ending : verdict.endings) results.push_back(result_in(std::move(ending.report)));
  return results;
}

}  // namespace uvcoll::detail
