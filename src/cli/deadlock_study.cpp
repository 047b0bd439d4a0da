#include "cli/deadlock_study.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <exception>
#include <numeric>
#include <system_error>
#include <utility>
#include <uvcoll/errors.hpp>
#include <uvcoll/spawn.hpp>

#include "cli/affinity.hpp"
#include "cli/measure.hpp"
#include "cli/memory_check.hpp"
#include "cli/text.hpp"

namespace uvcoll::cli {
namespace {

// The table's chunks double from a 64th of a pipe to 16 pipes.
constexpr std::size_t smallest_chunks_per_pipe = 64;
constexpr std::size_t pipes_per_largest_chunk = 16;

constexpr Repeats timed{.warmup = 5, .timed = 31};
constexpr Repeats once{.warmup = 0, .timed = 1};

/// Linux rounds up to a power-of-two number of pages, and limits what users may ask for.
std::size_t real_capacity(std::size_t wanted) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  const int capacity = fcntl(ends[1], F_SETPIPE_SZ, static_cast<int>(wanted));
  const int error = errno;
  for (const int end : ends) close(end);
  if (capacity < 0) {
    throw UsageError(
        fmt::format("--pipe-bytes: Linux refuses a pipe of {}: {} (see /proc/sys/fs/pipe-max-size)",
                    format_bytes(wanted), std::generic_category().message(error)));
  }
  return static_cast<std::size_t>(capacity);
}

std::optional<std::string> cycle_behind(const RankError& failure) {
  if (!failure.cause()) return std::nullopt;
  try {
    std::rethrow_exception(failure.cause());
  } catch (const DeadlockError& deadlock) {
    return deadlock.what();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

/// A deadlock fails its whole job, so each attempt starts ranks of its own.
Attempt attempt(const DeadlockStudy& study, Mode mode, std::size_t chunk_bytes, Repeats repeats) {
  Options options = Options::from_env();
  options.mode = mode;
  options.algorithm = Algorithm::ring;
  options.transport = Transport::pipe;
  options.pipe_bytes = study.pipe_bytes;
  options.zero_copy = false;
  options.run_timeout = {};

  const Trial trial{.count = study.array_bytes(chunk_bytes) / sizeof(float)};
  const auto body = [&](Comm& comm) {
    bind_to_core(comm.rank());
    const Timing timing = measure(comm, trial, repeats);
    if (timing.wrong != 0U) throw Error("the all-reduce gave a wrong result");
    return timing.median_us;
  };
  try {
    return {spawn(study.world, body, options).front(), ""};
  } catch (const RankError& failure) {
    std::optional<std::string> cycle = cycle_behind(failure);
    if (!cycle) throw;
    return {std::nullopt, std::move(*cycle)};
  }
}

/// Bisects, to one element, between a chunk that passed and one that stalled.
Stall narrow_stall(const DeadlockStudy& study, std::size_t passed, Stall stall) {
  while (stall.chunk_bytes - passed > sizeof(float)) {
    const std::size_t middle = std::midpoint(passed, stall.chunk_bytes);
    Attempt outcome = attempt(study, Mode::send_first, middle, once);
    if (outcome.time_us) {
      passed = middle;
    } else {
      stall = {middle, std::move(outcome.cycle)};
    }
  }
  return stall;
}

std::optional<Stall> find_first_stall(const DeadlockStudy& study) {
  static_assert(studied_modes.back() == Mode::send_first);
  std::size_t passed = 0;
  for (const ModesRow& row : study.rows) {
    const Attempt& outcome = row.attempts.back();
    if (!outcome.time_us) return narrow_stall(study, passed, {row.chunk_bytes, outcome.cycle});
    passed = row.chunk_bytes;
  }
  return std::nullopt;
}

}  // namespace

DeadlockStudy plan_study(int world, std::size_t pipe_bytes) {
  if (pipe_bytes == 0 || pipe_bytes > INT_MAX / 2 + 1) {
    throw UsageError(
        fmt::format("--pipe-bytes: {} is not from 1 B to 1 GiB", format_bytes(pipe_bytes)));
  }
  DeadlockStudy study;
  study.world = world;
  study.pipe_bytes = real_capacity(pipe_bytes);
  require_memory("--pipe-bytes", study.array_bytes(study.pipe_bytes * pipes_per_largest_chunk),
                 world);
  return study;
}

void run_study(DeadlockStudy& study, const std::function<void(const ModesRow&)>& on_row) {
  for (std::size_t chunk = study.pipe_bytes / smallest_chunks_per_pipe;
       chunk <= study.pipe_bytes * pipes_per_largest_chunk; chunk *= 2) {
    ModesRow row;
    row.chunk_bytes = chunk;
    std::ranges::transform(studied_modes, row.attempts.begin(),
                           [&](Mode mode) { return attempt(study, mode, chunk, timed); });
    on_row(row);
    study.rows.push_back(std::move(row));
  }
  study.first_stall = find_first_stall(study);
}

}  // namespace uvcoll::cli
