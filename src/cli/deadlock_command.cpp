// `uvcoll deadlock`: one all-reduce in each mode, over the same ring, pipes and plain writes.

#include <fmt/format.h>

#include <climits>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <uvcoll/errors.hpp>
#include <uvcoll/spawn.hpp>

#include "cli/benchmark/affinity.hpp"
#include "cli/measure.hpp"
#include "cli/output.hpp"
#include "transport/pipe/pipe_link.hpp"

namespace uvcoll::cli {
namespace {

constexpr std::array compared_modes{Mode::concurrent, Mode::even_odd, Mode::send_first};

// The table's chunks double from a 64th of a pipe to 16 pipes.
constexpr std::size_t smallest_chunks_per_pipe = 64;
constexpr std::size_t pipes_per_largest_chunk = 16;

struct Ring {
  int ranks = 0;
  std::size_t pipe_bytes = 0;

  [[nodiscard]] std::size_t array_bytes(std::size_t chunk) const {
    return chunk * static_cast<std::size_t>(ranks);
  }
};

struct Outcome {
  std::size_t chunk_bytes = 0;
  /// The slowest rank's median, or nothing if the ranks deadlocked.
  std::optional<double> time_us;
  /// The `DeadlockError`'s message, if they did.
  std::string cycle;
};

std::size_t real_capacity(std::optional<std::size_t> asked) {
  constexpr std::size_t linux_default = std::size_t{64} << 10U;
  const std::size_t configured = Options::from_env().pipe_bytes;
  const std::size_t wanted = asked.value_or(configured != 0 ? configured : linux_default);
  const char* setting = asked || configured == 0 ? "--pipe-bytes" : "UVCOLL_PIPE_BYTES";
  if (wanted == 0 || wanted > INT_MAX / 2 + 1) {
    throw UsageError(fmt::format("{}: {} is not from 1 B to 1 GiB", setting, format_bytes(wanted)));
  }
  return detail::real_pipe_capacity(wanted, setting);
}

/// A deadlock fails its whole job, so each try starts ranks of its own.
Outcome try_all_reduce(const Ring& ring, Mode mode, std::size_t chunk, const Method& method) {
  Options options = Options::from_env();
  options.mode = mode;
  options.algorithm = Algorithm::ring;
  options.order = Order::ring;
  options.transport = Transport::pipe;
  options.pipe_bytes = ring.pipe_bytes;
  options.zero_copy = false;
  options.run_timeout = {};

  const auto body = [&](Comm& comm) {
    benchmark::bind_to_core(comm.rank());
    const Timing timing = measure(comm, {.count = ring.array_bytes(chunk) / sizeof(float)}, method);
    if (timing.wrong != 0U) throw Error("the all-reduce gave a wrong result");
    return timing.median_us;
  };
  try {
    return {chunk, spawn(ring.ranks, body, options).front(), ""};
  } catch (const RankError& failure) {
    try {
      if (failure.cause()) std::rethrow_exception(failure.cause());
    } catch (const DeadlockError& deadlock) {
      return {chunk, std::nullopt, deadlock.what()};
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `failure` says more.
    }
    throw;
  }
}

/// Bisects, to one element, between a chunk that passed and one that stalled.
Outcome first_stall(const Ring& ring, std::size_t passed, Outcome stall) {
  while (stall.chunk_bytes - passed > sizeof(float)) {
    const std::size_t middle = std::midpoint(passed, stall.chunk_bytes);
    Outcome outcome =
        try_all_reduce(ring, Mode::send_first, middle, {.warmup = 0, .iterations = 1});
    if (outcome.time_us) {
      passed = middle;
    } else {
      stall = std::move(outcome);
    }
  }
  return stall;
}

std::string stall_text(const Ring& ring, const std::optional<Outcome>& stall) {
  if (!stall) return "\nsend_first did not stall at any of these sizes.\n";
  return fmt::format(
      "\nsend_first first stalls at an array of {} bytes: chunks of {} bytes, in pipes that hold "
      "{}.\n(A call's first chunk shares its pipe with the call's header.)\n\n{}\n",
      ring.array_bytes(stall->chunk_bytes), stall->chunk_bytes, ring.pipe_bytes, stall->cycle);
}

void compare_modes(const Ring& ring, Format format) {
  const auto show = [format](const std::string& text) {
    if (format == Format::table) print(text);
  };
  const auto cell = [](std::string_view text) { return fmt::format("{:>13}", text); };
  std::string line = cell("array") + cell("chunk");
  for (const Mode mode : compared_modes) line += cell(to_string(mode));
  show(fmt::format(
      "A float32 all-reduce on a ring of {} ranks, over pipes of {} with plain writes.\n"
      "In each step, every rank sends one chunk to the right and receives one from the left.\n\n"
      "{}\n",
      ring.ranks, format_bytes(ring.pipe_bytes), line));

  Json report{{"command", "deadlock"},
              {"version", UVCOLL_VERSION},
              {"ranks", ring.ranks},
              {"pipe_bytes", ring.pipe_bytes}};
  std::size_t passed = 0;
  std::optional<Outcome> stall;
  for (std::size_t chunk = ring.pipe_bytes / smallest_chunks_per_pipe;
       chunk <= ring.pipe_bytes * pipes_per_largest_chunk; chunk *= 2) {
    Json row{{"size", ring.array_bytes(chunk)}, {"chunk_bytes", chunk}};
    line = cell(format_bytes(ring.array_bytes(chunk))) + cell(format_bytes(chunk));
    for (const Mode mode : compared_modes) {
      const Outcome outcome = try_all_reduce(ring, mode, chunk, {.iterations = 31});
      const std::optional<double> time = outcome.time_us;
      row[std::string(to_string(mode))] = {{"time_us", time ? Json(*time) : Json()},
                                           {"deadlock", !time}};
      line += cell(time ? format_figure(*time) + " us" : "DEADLOCK");
      if (mode == Mode::send_first && !stall && !time) stall = outcome;
    }
    if (!stall) passed = chunk;
    show(line + '\n');
    report["rows"].push_back(std::move(row));
  }

  if (stall) stall = first_stall(ring, passed, *stall);
  const Outcome found = stall.value_or(Outcome());
  const Json figures{{"size", ring.array_bytes(found.chunk_bytes)},
                     {"chunk_bytes", found.chunk_bytes},
                     {"cycle", found.cycle}};
  report["first_stall"] = stall ? figures : absent(figures, format);
  print(format == Format::table ? stall_text(ring, stall) : format_report(report, format));
}

}  // namespace

Command deadlock_command() {
  struct Arguments {
    int ranks = 0;
    std::optional<std::size_t> pipe_bytes;
    Format format = Format::table;
  };
  auto given = std::make_shared<Arguments>();
  std::vector flags{ranks_flag("How many ranks to start, at least 2", given->ranks, 2, true),
                    size_flag("--pipe-bytes", "Each pipe's capacity (64K)", given->pipe_bytes)};
  add_format_flags(flags, given->format);
  const auto run = [given] {
    const Ring ring{given->ranks, real_capacity(given->pipe_bytes)};
    require_memory("--pipe-bytes", ring.array_bytes(ring.pipe_bytes * pipes_per_largest_chunk),
                   ring.ranks);
    compare_modes(ring, given->format);
    return 0;
  };
  return {"deadlock", "Compare the three modes by size, and show where send_first deadlocks",
          std::move(flags), run};
}

}  // namespace uvcoll::cli
