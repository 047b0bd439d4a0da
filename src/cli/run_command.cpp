// `uvcoll run`: its flags.

#include <fmt/format.h>

#include <memory>
#include <uvcoll/errors.hpp>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "launch/run.hpp"

namespace uvcoll::cli {

Command run_command() {
  auto job = std::make_shared<detail::RunSettings>();
  std::vector<Flag> flags{
      ranks_flag("How many ranks to start", job->ranks, 1, true),
      switch_flag("--tag-output", "Put the rank before each line of output", job->tag_output, true),
      {"--timeout", "TIME", "End the job with status 124 after this long (no limit)",
       [job](auto flag, auto text) { job->timeout = detail::parse_duration(flag, text); }},
      integer_flag("--max-restarts", "Start the ranks again after a failure, this many times (0)",
                   job->max_restarts, 0),
      integer_flag("--min-ranks", "Restart with one rank fewer each time, down to this many",
                   job->min_ranks, 1),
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
    if (job->min_ranks && job->max_restarts == 0) {
      print_error("warning: --min-ranks has no effect without --max-restarts of 1 or more");
    }
    return detail::run_job(*job);
  };
  return {"run", "Start a program as RANKS processes: uvcoll run -n RANKS -- PROGRAM [ARGS]",
          std::move(flags), run, &job->command};
}

}  // namespace uvcoll::cli
