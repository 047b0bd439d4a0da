// `uvcoll bench`: its flags, and the rows that they ask for.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <uvcoll/init.hpp>
#include <uvcoll/spawn.hpp>
#include <vector>

#include "base/parse.hpp"
#include "cli/bench_sweep.hpp"
#include "cli/command.hpp"
#include "cli/flag_values.hpp"
#include "cli/launcher.hpp"
#include "cli/memory_check.hpp"
#include "collectives/names.hpp"
#include "collectives/visit_dtype.hpp"

namespace uvcoll::cli {
namespace {

constexpr std::size_t default_min_bytes = 8;
constexpr std::size_t default_max_bytes = std::size_t{16} << 20U;

struct Request {
  /// Zero to join the launcher's job.
  int ranks = 0;
  int ranks_on_host = 0;
  std::optional<bool> bind;
  std::optional<std::size_t> min_bytes;
  std::optional<std::size_t> max_bytes;
  int factor = 2;
  std::vector<DType> types{DType::float32};
  std::vector<Op> ops{Op::sum};
  Trial trial;
  Sweep sweep;
  std::optional<Mode> mode;
  std::optional<Algorithm> algorithm;
  std::optional<Transport> transport;
};

std::vector<std::size_t> sizes_of(const Request& request) {
  const std::size_t last =
      request.max_bytes.value_or(std::max(default_max_bytes, request.min_bytes.value_or(0)));
  const std::size_t first =
      request.min_bytes.value_or(request.sweep.overlap ? last : std::min(default_min_bytes, last));
  if (first > last) {
    throw UsageError(fmt::format("--minbytes ({}) is above --maxbytes ({})", format_bytes(first),
                                 format_bytes(last)));
  }
  require_memory("--maxbytes", last, request.ranks_on_host);

  const auto factor = static_cast<std::size_t>(request.factor);
  std::vector<std::size_t> sizes{first};
  while (last != 0 && sizes.back() <= last / factor) {
    sizes.push_back(std::max<std::size_t>(sizes.back() * factor, 1));
  }
  return sizes;
}

bool is_integer(DType type) {
  return detail::visit_dtype(type, []<class T>() { return std::integral<T>; });
}

/// Why the library has no such reduction, or null if it has.
const char* objection_to(const Trial& trial) {
  const bool bitwise = trial.op == Op::bit_and || trial.op == Op::bit_or || trial.op == Op::bit_xor;
  if (bitwise && !is_integer(trial.type)) return "it needs an integer --datatype";
  if (trial.op != Op::mean) return nullptr;
  if (trial.collective == Collective::exclusive_scan) return "a scan has no mean";
  return is_integer(trial.type) ? "it needs a floating-point --datatype" : nullptr;
}

/// Each pair of a type and an op that exists; "all" skips the others.
std::vector<Trial> reductions_of(const Request& request) {
  const bool takes_op = traits_of(request.trial.collective).takes_op;
  std::vector<Trial> trials;
  Trial trial = request.trial;
  for (const DType type : request.types) {
    for (const Op op : takes_op ? request.ops : std::vector{Op::sum}) {
      trial.type = type;
      trial.op = op;
      if (objection_to(trial) == nullptr) trials.push_back(trial);
    }
  }
  if (trials.empty()) {
    throw UsageError(fmt::format("--op {}: {}", to_string(trial.op), objection_to(trial)));
  }
  return trials;
}

std::vector<Trial> trials_of(const Request& request) {
  if (request.trial.root >= request.ranks) {
    throw UsageError(fmt::format("--root: there is no rank {} among {} ranks", request.trial.root,
                                 request.ranks));
  }
  if (traits_of(request.trial.collective).payload == Payload::none) return {request.trial};

  const std::vector<std::size_t> sizes = sizes_of(request);
  std::vector<Trial> trials;
  for (Trial trial : reductions_of(request)) {
    for (const std::size_t size : sizes) {
      const std::size_t count = size / trial.unit_bytes(request.ranks);
      if (size != sizes.front() && count == trial.count) continue;
      trial.count = count;
      trials.push_back(trial);
    }
  }
  return trials;
}

Options options_of(const Request& request) {
  Options options = Options::from_env();
  options.mode = request.mode.value_or(options.mode);
  options.algorithm = request.algorithm.value_or(options.algorithm);
  options.transport = request.transport.value_or(options.transport);
  options.run_timeout = {};  // A sweep takes as long as it takes; `op_timeout` still ends a hang.
  return options;
}

Sweep sweep_of(const Request& request, bool bind_by_default) {
  Sweep sweep = request.sweep;
  sweep.collective = request.trial.collective;
  sweep.trials = trials_of(request);
  sweep.options = options_of(request);
  sweep.bind = request.bind.value_or(bind_by_default);
  return sweep;
}

void require_none_wrong(std::size_t wrong) {
  if (wrong != 0) throw Error(fmt::format("the results held {} wrong elements", wrong));
}

void bench_own_ranks(Request request) {
  if (const int launched = launched_ranks().value_or(1); launched > 1) {
    throw UsageError(fmt::format(
        "--ranks: each of the launcher's {} ranks would start a job of its own; leave out -n",
        launched));
  }
  request.ranks_on_host = request.ranks;
  const Sweep sweep = sweep_of(request, true);
  const auto body = [&sweep](Comm& comm) { return run_sweep(comm, sweep); };
  require_none_wrong(std::ranges::max(spawn(request.ranks, body, sweep.options)));
}

void bench_launchers_ranks(Request request) {
  Comm comm = init(options_of(request));
  if (comm.world() == 1 && !launched_ranks()) {
    throw UsageError(
        "bench: give -n,--ranks, as in `uvcoll bench -n 4`, or start it with a launcher such as "
        "`uvcoll run`, mpirun, srun or torchrun");
  }
  request.ranks = comm.world();
  request.ranks_on_host = ranks_on_this_host(comm.world());
  const std::size_t wrong = run_sweep(comm, sweep_of(request, false));
  const bool reports = comm.rank() == 0;
  comm.close().get();
  if (reports) require_none_wrong(wrong);
}

int run_bench(const Request& request) {
  request.ranks == 0 ? bench_launchers_ranks(request) : bench_own_ranks(request);
  return 0;
}

template <class Enum>
Flag choice_flag(std::string name, std::optional<Enum>& choice) {
  return {std::move(name), "NAME", fmt::format("{}", fmt::join(detail::names<Enum>, ", ")),
          [&choice](auto flag, auto text) { choice = detail::parse_name<Enum>(flag, text); }};
}

template <class Integer>
Flag integer_flag(std::string names, std::string help, Integer& value, int least) {
  return {std::move(names), "N", std::move(help),
          [&value, least](auto flag, auto text) { value = parse_integer(flag, text, least); }};
}

Flag size_flag(std::string names, std::string help, std::optional<std::size_t>& size) {
  return {std::move(names), "SIZE", std::move(help),
          [&size](auto flag, auto text) { size = detail::parse_size(flag, text); }};
}

template <class Setting>
Flag switch_flag(std::string name, std::string help, Setting& setting, bool value = true) {
  return {std::move(name), "", std::move(help), [&setting, value](auto, auto) { setting = value; }};
}

std::string collective_help() {
  std::string help = "all_reduce (the default)";
  for (std::size_t i = 1; i != collective_traits.size(); ++i) {
    help += i % 4 == 0 ? ",\n" : ", ";
    help += collective_traits.at(i).name;
  }
  return help;
}

std::vector<Flag> flags_of(Request& request) {
  Sweep& sweep = request.sweep;
  return {
      {"COLLECTIVE", "NAME", collective_help(),
       [&](auto flag, auto text) { request.trial.collective = parse_collective(flag, text); }},
      integer_flag("-n,--ranks", "How many ranks to start (none: join the launcher's job)",
                   request.ranks, 1),
      size_flag("-b,--minbytes", "The first size (8)", request.min_bytes),
      size_flag("-e,--maxbytes", "The largest size (16M)", request.max_bytes),
      integer_flag("-f,--stepfactor", "Each size over the one before (2)", request.factor, 2),
      {"-d,--datatype", "NAME", "float32 (the default), half, bfloat16, int64 and so on, or all",
       [&](auto flag, auto text) { request.types = parse_types(flag, text); }},
      {"-o,--op", "NAME", fmt::format("{}, or all", fmt::join(detail::names<Op>, ", ")),
       [&](auto flag, auto text) { request.ops = parse_ops(flag, text); }},
      integer_flag("-r,--root", "The root, for calls that have one (0)", request.trial.root, 0),
      integer_flag("-w,--warmup_iters", "Untimed calls before each figure (5)", sweep.warmup, 0),
      integer_flag("--iters", "Timed calls for each figure (20 to 1000, by size)", sweep.iterations,
                   1),
      integer_flag("--buffers", "How many buffers all_reduce_many cuts the size into (200)",
                   request.trial.buffers, 1),
      choice_flag("--mode", request.mode),
      choice_flag("--algorithm", request.algorithm),
      choice_flag("--transport", request.transport),
      switch_flag("--overlap", "Time post and get with a sleep between them", sweep.overlap),
      switch_flag("--bind", "Pin ranks to the allowed cores, round robin (the default with -n)",
                  request.bind),
      switch_flag("--no-bind", "Leave ranks where the launcher or scheduler puts them",
                  request.bind, false),
      switch_flag("--json", "Print JSON instead of the table", sweep.json),
  };
}

}  // namespace

Command bench_command() {
  auto request = std::make_shared<Request>();
  return {"bench", "Time a collective over a range of sizes, and check its results",
          flags_of(*request), [request] { return run_bench(*request); }};
}

}  // namespace uvcoll::cli
