// `uvcoll run`: its flags.

#include <memory>
#include <string>
#include <utility>
#include <uvcoll/errors.hpp>
#include <vector>

#include "base/parse.hpp"
#include "cli/command.hpp"
#include "cli/flag_values.hpp"
#include "launch/run.hpp"

namespace uvcoll::cli {

Command run_command() {
  auto job = std::make_shared<detail::RunSettings>();
  std::vector<Flag> flags{
      {"-n,--ranks", "N", "How many ranks to start",
       [job](auto flag, auto text) { job->ranks = parse_integer(flag, text, 1); }, true},
      {"--tag-output", "", "Put the rank before each line of output",
       [job](auto, auto) { job->tag_output = true; }},
      {"--timeout", "TIME", "End the job with status 124 after this long (no limit)",
       [job](auto flag, auto text) { job->timeout = detail::parse_duration(flag, text); }},
      {"--max-restarts", "N", "Start the ranks again after a failure, this many times (0)",
       [job](auto flag, auto text) { job->max_restarts = parse_integer(flag, text, 0); }},
      {"--min-ranks", "M", "Restart with one rank fewer each time, down to this many",
       [job](auto flag, auto text) { job->min_ranks = parse_integer(flag, text, 1); }},
  };
  const auto take_program = [job](std::vector<std::string> words) {
    if (words.empty()) {
      throw UsageError(
          "run: no program was given; the usage is: uvcoll run -n RANKS -- PROGRAM [ARGS]");
    }
    job->command = std::move(words);
  };
  return {"run", "Start a program as RANKS processes: uvcoll run -n RANKS -- PROGRAM [ARGS]",
          std::move(flags), [job] { return detail::run_job(*job); }, take_program};
}

}  // namespace uvcoll::cli
