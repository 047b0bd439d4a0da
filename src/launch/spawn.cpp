#include "launch/spawn.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <uvcoll/errors.hpp>

#include "base/log.hpp"
#include "join/options.hpp"
#include "launch/rank_report.hpp"
#include "launch/rank_starter.hpp"
#include "launch/supervisor.hpp"
#include "loop/group_handle.hpp"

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
  leave_running_jobs({status == 0});
  flush_output();
  ::_exit(status);
}

/// Closes the latest generation of a job that survives. The supervisor knows of any failure.
void finish_survivor(JobId first_job) {
  for (const std::shared_ptr<RunningJob>& job : running_jobs()) {
    auto& runtime = static_cast<Runtime&>(*job);
    try {
      if (runtime.state.origin.job == first_job) runtime.finish();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }
}

[[noreturn]] void be_rank(RankSetup setup, const Descriptor& report, const Body& body,
                          const Options& options, const DiagnosticSettings& diagnostics) noexcept {
  // Handlers run last in, first out, so this one ends a rank that calls `exit` before the others.
  (void)::on_exit([](int status, void*) { end_rank(status); }, nullptr);
  StackTrace trace;
  // Never destroyed, so that an exception is reported before peers can hear that this rank left.
  std::optional<Comm> comm;
  bool returned = false;
  try {
    const auto runtime = Runtime::start(std::move(setup), options, diagnostics);
    const Encoded result = call_traced(body, comm.emplace(GroupHandle::whole_job(runtime)), trace);
    if (!report) end_rank(0);  // This is a child that the rank has forked.
    returned = true;
    if (!options.survive) runtime->finish();
    report_result(report, result);
    if (options.survive) finish_survivor(runtime->state.origin.job);
    end_rank(0);
  } catch (...) {
    if (!report) end_rank(1);
    Thrown thrown = Thrown::current(std::move(trace));
    if (returned)
      thrown = {thrown.type + " on closing", thrown.what, {}};  // No frame is the user's.
    report_thrown(report, thrown);
    end_rank(1);
  }
}

std::vector<RankProcess> fork_ranks(int world, const Body& body, const Options& options,
                                    const std::optional<Reception>& reception, Stopwatch& watch) {
  const DiagnosticSettings diagnostics = diagnostics_from_env();
  const pid_t parent = ::getpid();
  RankStarter starter(world, options.survive);
  flush_output();  // Or each rank would write it again.
  while (!starter.complete()) {
    RankSetup setup = starter.next_setup();
    Pipe report = Pipe::open(0);
    ::fcntl(report.read_end.get(), F_SETFL, O_NONBLOCK);
    const int listener = setup.listener.get();
    const int supervisor = setup.supervisor.get();
    const int report_pipe = report.write_end.get();
    const int memory = setup.host_memory ? setup.host_memory->get() : -1;
    const pid_t child = fork_keeping({listener, supervisor, report_pipe, memory});
    if (child < 0) throw_errno(fmt::format("fork rank {} of {}", setup.rank, world));
    if (child == 0) {
      die_with_parent(parent);
      setup.listener = Descriptor(listener);
      setup.supervisor = Descriptor(supervisor);
      if (memory >= 0) setup.host_memory = share(Descriptor(memory));
      if (reception) survive_by_ticket(setup, reception->ticket_for(setup.rank), options);
      be_rank(std::move(setup), Descriptor(report_pipe), body, options, diagnostics);
    }
    starter.add(Process(child, false), std::move(report.read_end));
    watch.read();
  }
  return starter.take();
}

std::optional<std::string> find_fault(const RankOutcome& outcome) {
  if (const auto thrown = thrown_in(outcome.report)) {
    return fmt::format("threw {}{}{}", thrown->type, thrown->what.empty() ? "" : ": ",
                       thrown->what);
  }
  if (holds_result(outcome.report) && outcome.exit.clean()) return std::nullopt;
  return outcome.exit.describe() + (outcome.exit.clean() ? " before its function returned" : "");
}

[[noreturn]] void throw_rank_error(const Failure& cause, const RankOutcome& outcome) {
  std::string text = cause.message;
  const auto thrown = thrown_in(outcome.report);
  if (outcome.fault && (thrown || !outcome.stopped_by_us)) {
    text = fmt::format("rank {} {}", cause.rank, *outcome.fault);
    if (text.find(cause.message) == std::string::npos) text += "\nafter: " + cause.message;
  }
  if (thrown && !thrown->trace.empty()) text += "\nthrown at:" + describe(thrown->trace);
  try {
    cause.raise();
  } catch (const Error&) {
    throw RankError(cause.rank, text, std::current_exception());
  }
}

/// What went wrong in a job that has results all the same.
void log_troubles(const JobOutcome& job) {
  const auto warn = [](const std::string& text) { Log{}.write(LogLevel::warn, "spawn: " + text); };
  for (const LostRank& loss : job.losses) warn(loss.describe());
  if (job.cause) warn("the last group failed: " + job.cause->message);
  if (job.timeout) warn(*job.timeout);
}

}  // namespace

std::vector<Encoded> spawn_ranks(int world, const Body& body, const Options& options) {
  return fork_and_supervise(world, body, options, [] {});
}

std::vector<Encoded> fork_and_supervise(int world, const Body& body, const Options& options,
                                        const std::function<void()>& after_forks) {
  check_options(options);
  if (options.loop != nullptr) {
    throw UsageError(
        "spawn: Options::loop is for init and connect, since a libuv loop does not survive fork");
  }
  Stopwatch watch;
  Supervisor::Policy policy{options.run_timeout, watch, false, options.grace, find_fault};
  policy.survival.is_on = options.survive;
  std::optional<Reception> reception;
  if (options.survive) reception.emplace(world);
  std::vector<RankProcess> ranks = fork_ranks(world, body, options, reception, watch);
  after_forks();
  EventLoop loop;
  JobOutcome job =
      Supervisor(loop, std::move(ranks), std::move(policy), reception ? &*reception : nullptr)
          .run();

  const auto has_returned = [](const RankOutcome& rank) { return holds_result(rank.report); };
  if (options.survive && std::ranges::any_of(job.ranks, has_returned)) {
    log_troubles(job);
  } else if (job.timeout) {
    throw TimeoutError(*job.timeout);
  } else if (job.cause) {
    throw_rank_error(*job.cause, job.ranks[static_cast<std::size_t>(job.cause->rank)]);
  }
  std::vector<Encoded> results;
  results.reserve(job.ranks.size());
  for (RankOutcome& rank : job.ranks) {
    if (has_returned(rank)) results.push_back(result_in(std::move(rank.report)));
  }
  return results;
}

}  // namespace uvcoll::detail
