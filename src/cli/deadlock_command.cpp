// `uvcoll deadlock`: its flags and its table.

#include <fmt/format.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/parse.hpp"
#include "cli/command.hpp"
#include "cli/deadlock_study.hpp"
#include "cli/flag_values.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"

namespace uvcoll::cli {
namespace {

struct DeadlockRequest {
  int ranks = 0;
  std::optional<std::size_t> pipe_bytes;
  bool json = false;
};

std::size_t default_pipe_bytes() {
  constexpr std::size_t linux_default = std::size_t{64} << 10U;
  const std::size_t configured = Options::from_env().pipe_bytes;
  return configured != 0 ? configured : linux_default;
}

std::string cell(std::string_view text) { return fmt::format("{:>13}", text); }

void print_head(const DeadlockStudy& study) {
  print_line(fmt::format(
      "A float32 all-reduce on a ring of {} ranks, over pipes of {} with plain writes.\n"
      "In each step, every rank sends one chunk to the right and receives one from the left.\n",
      study.world, format_bytes(study.pipe_bytes)));
  std::string line = cell("array") + cell("chunk");
  for (const Mode mode : studied_modes) line += cell(to_string(mode));
  print_line(line);
}

void print_row(const DeadlockStudy& study, const ModesRow& row) {
  std::string line =
      cell(format_bytes(study.array_bytes(row.chunk_bytes))) + cell(format_bytes(row.chunk_bytes));
  for (const Attempt& attempt : row.attempts) {
    line += cell(attempt.time_us ? format_figure(*attempt.time_us) + " us" : "DEADLOCK");
  }
  print_line(line);
}

void print_stall(const DeadlockStudy& study) {
  if (!study.first_stall) {
    print_line("\nsend_first did not stall at any of these sizes.");
    return;
  }
  const Stall& stall = *study.first_stall;
  print_line(fmt::format(
      "\nsend_first first stalls at an array of {} bytes: chunks of {} bytes, in pipes that hold "
      "{}.\n(A call's first chunk shares its pipe with the call's header.)\n\n{}",
      study.array_bytes(stall.chunk_bytes), stall.chunk_bytes, study.pipe_bytes, stall.cycle));
}

int run_deadlock(const DeadlockRequest& request) {
  DeadlockStudy study =
      plan_study(request.ranks, request.pipe_bytes.value_or(default_pipe_bytes()));
  if (request.json) {
    run_study(study, [](const ModesRow&) {});
    print_line(to_json(study));
  } else {
    print_head(study);
    run_study(study, [&study](const ModesRow& row) { print_row(study, row); });
    print_stall(study);
  }
  return 0;
}

}  // namespace

Command deadlock_command() {
  auto request = std::make_shared<DeadlockRequest>();
  std::vector<Flag> flags{
      {"-n,--ranks", "N", "How many ranks to start, at least 2",
       [request](auto flag, auto text) { request->ranks = parse_integer(flag, text, 2); }, true},
      {"--pipe-bytes", "SIZE", "Each pipe's capacity (64K)",
       [request](auto flag, auto text) { request->pipe_bytes = detail::parse_size(flag, text); }},
      {"--json", "", "Print JSON instead of the table",
       [request](auto, auto) { request->json = true; }},
  };
  return {"deadlock", "Compare the three modes by size, and show where send_first deadlocks",
          std::move(flags), [request] { return run_deadlock(*request); }};
}

}  // namespace uvcoll::cli
