// `uvcoll run`: its flags.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>
#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "join/options.hpp"
#include "launch/process.hpp"
#include "launch/run.hpp"

namespace uvcoll::cli {
namespace {

void add_signals(std::set<int>& signals, std::string_view flag, std::string_view list) {
  // These cannot be caught, or tell of the launcher's own affairs.
  constexpr std::array own{SIGKILL, SIGSTOP, SIGCHLD, SIGPIPE, SIGSEGV, SIGBUS,
                           SIGFPE,  SIGILL,  SIGTRAP, SIGSYS,  SIGTTIN, SIGTTOU};
  for (const std::string_view field : detail::fields_of(list, ",")) {
    const std::string_view name = detail::trimmed(field);
    const std::optional<int> signal = detail::signal_named(name);
    if (!signal) {
      throw UsageError(
          fmt::format("{}: \"{}\" is not a signal; give names or numbers (USR1,USR2)", flag, name));
    }
    if (std::ranges::count(own, *signal) != 0) {
      throw UsageError(
          fmt::format("{}: {} cannot be passed on", flag, detail::describe_signal(*signal)));
    }
    if (detail::ends_job(*signal)) {
      print_error(
          fmt::format("warning: {}: {} is always passed on, and ends the job after the grace", flag,
                      detail::describe_signal(*signal)));
    } else {
      signals.insert(*signal);
    }
  }
}

}  // namespace

Command run_command() {
  auto job = std::make_shared<detail::RunSettings>();
  std::vector<Flag> flags{
      ranks_flag("How many ranks to start", job->ranks, 1, true),
      switch_flag("--tag-output", "Put the rank before each line of output", job->tag_output, true),
      {"--timeout", "TIME", "End the job with status 124 after this long (no limit)",
       [job](auto flag, auto text) { job->timeout = detail::parse_duration(flag, text); }},
      integer_flag("--max-restarts", "Start the ranks again after a failure, this many times (0)",
                   job->max_restarts, 0),
      integer_flag("--min-ranks",
                   "The fewest ranks to survive with (1), or to shrink to in restarts",
                   job->min_ranks, 1),
      switch_flag("--survive", "Let the other ranks regroup and go on when one is lost",
                  job->survive, true),
      integer_flag("--replace", "With --survive, start up to this many lost ranks again (0)",
                   job->replacements, 0),
      {"--grace", "TIME", "How long ranks may go on after a failure or a signal (2s)",
       [job](auto flag, auto text) { job->grace = detail::parse_duration(flag, text); }},
      {"--forward", "SIGNALS", "Pass these signals to the ranks, besides USR2 (USR1,XCPU)",
       [job](auto flag, auto text) { add_signals(job->forwarded, flag, text); }},
  };
  const auto run = [job] {
    if (job->command.empty()) {
      throw UsageError(
          "run: no program was given; the usage is: uvcoll run -n RANKS -- PROGRAM [ARGS]");
    }
    if (job->min_ranks > job->ranks) {
      throw UsageError(fmt::format("--min-ranks is {}, but must be 1 to the number of ranks, {}",
                                   *job->min_ranks, job->ranks));
    }
    if (const auto survive = detail::env_var("UVCOLL_SURVIVE"); survive && !job->survive) {
      job->survive = detail::parse_switch("UVCOLL_SURVIVE", *survive);
    }
    if (job->replacements != 0 && !job->survive) throw UsageError("--replace needs --survive");
    if (job->min_ranks && job->max_restarts == 0 && !job->survive) {
      print_error(
          "warning: --min-ranks has no effect without --max-restarts of 1 or more, or --survive");
    }
    if (const auto grace = detail::env_var("UVCOLL_GRACE"); grace && !job->grace) {
      job->grace = detail::parse_duration("UVCOLL_GRACE", *grace);
    }
    return detail::run_job(*job);
  };
  return {"run", "Start a program as RANKS processes: uvcoll run -n RANKS -- PROGRAM [ARGS]",
          std::move(flags), run, &job->command};
}

}  // namespace uvcoll::cli
