// `uvcoll bench`: its flags, and the rows that they ask for.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <memory>
#include <uvcoll/init.hpp>
#include <uvcoll/spawn.hpp>

#include "base/environment.hpp"
#include "cli/bench_sweep.hpp"
#include "collectives/kernels/reduction.hpp"
#include "collectives/names.hpp"
#include "join/launchers/launchers.hpp"

namespace uvcoll::cli {
namespace {

using benchmark::Case;
using benchmark::Collective;

constexpr std::size_t default_min_bytes = 8;
constexpr std::size_t default_max_bytes = std::size_t{16} << 20U;
constexpr std::size_t most_sizes = 100'000;
constexpr int most_aggregated = 1024;

struct BenchArguments {
  /// Zero to join the launcher's job.
  int ranks = 0;
  Collective collective = Collective::all_reduce;
  std::optional<std::size_t> min_bytes;
  std::optional<std::size_t> max_bytes;
  /// If set, takes the place of `factor`.
  std::optional<std::size_t> step_bytes;
  int factor = 2;
  std::vector<DType> types{DType::float32};
  std::vector<Op> ops{Op::sum};
  /// Empty for every rank in turn.
  std::optional<int> root = 0;
  int buffers = Case().buffers;
  std::optional<bool> bind;
  std::optional<Mode> mode;
  std::optional<Algorithm> algorithm;
  std::optional<Order> order;
  std::optional<Transport> transport;
  Sweep sweep;
};

std::optional<detail::Launch> launch() { return detail::Launches::recognise().chosen; }

int ranks_on_this_host(const BenchArguments& given, int world) {
  if (given.ranks != 0) return world;
  const std::optional<detail::Launch> by = launch();
  return by ? std::max(by->local_world.value_or(1), 1) : 1;
}

/// A launcher's job of one need leave no mark.
bool is_launched() {
  return launch() ||
         std::ranges::any_of(std::array{"WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"},
                             [](auto name) { return detail::env_var(name).has_value(); });
}

std::vector<std::size_t> sizes_of(const BenchArguments& given, int world) {
  const std::size_t last =
      given.max_bytes.value_or(std::max(default_max_bytes, given.min_bytes.value_or(0)));
  const std::size_t first =
      given.min_bytes.value_or(given.sweep.overlap ? last : std::min(default_min_bytes, last));
  if (first > last) {
    throw UsageError(fmt::format("--minbytes ({}) is above --maxbytes ({})", format_bytes(first),
                                 format_bytes(last)));
  }
  require_memory("--maxbytes", last, ranks_on_this_host(given, world),
                 given.sweep.method.aggregated);

  std::vector<std::size_t> sizes{first};
  if (const auto step = given.step_bytes) {
    if (*step == 0) throw UsageError("--stepbytes: a step must be 1 B or more");
    if ((last - first) / *step >= most_sizes) {
      throw UsageError(fmt::format("--stepbytes: steps of {} make more than {} rows",
                                   format_bytes(*step), most_sizes));
    }
    while (last - sizes.back() >= *step) sizes.push_back(sizes.back() + *step);
    return sizes;
  }
  if (given.factor == 1) throw UsageError("--stepfactor: give 2 or more, or else --stepbytes");
  const auto factor = static_cast<std::size_t>(given.factor);
  while (last != 0 && sizes.back() <= last / factor) {
    sizes.push_back(std::max<std::size_t>(sizes.back() * factor, 1));
  }
  return sizes;
}

/// Why the library has no such reduction, or null if it has.
const char* why_unsupported(const Case& what) {
  const bool integer = detail::is_integer(what.type);
  const bool bitwise = what.op == Op::bit_and || what.op == Op::bit_or || what.op == Op::bit_xor;
  if (bitwise && !integer) return "it needs an integer --datatype";
  if (what.op != Op::mean) return nullptr;
  if (what.collective == Collective::exclusive_scan) return "a scan has no mean";
  return integer ? "it needs a floating-point --datatype" : nullptr;
}

/// Appends each size of each pair of a type and an op that exists; "all" skips the others.
void add_cases(std::vector<Case>& cases, const BenchArguments& given, Case what, int world) {
  const std::vector<std::size_t> sizes = sizes_of(given, world);
  for (const DType type : given.types) {
    for (const Op op : what.traits().takes_op ? given.ops : std::vector{Op::sum}) {
      what.type = type;
      what.op = op;
      if (why_unsupported(what) != nullptr) continue;
      for (const std::size_t size : sizes) {
        what.count = size / what.unit_bytes(world);
        if (size == sizes.front() || what.count != cases.back().count) cases.push_back(what);
      }
    }
  }
  if (cases.empty()) {
    throw UsageError(fmt::format("--op {}: {}", to_string(what.op), why_unsupported(what)));
  }
}

std::vector<Case> cases_of(const BenchArguments& given, int world) {
  Case what{
      .collective = given.collective, .root = given.root.value_or(0), .buffers = given.buffers};
  if (what.root >= world) {
    throw UsageError(fmt::format("--root: there is no rank {} among {} ranks", what.root, world));
  }
  if (what.traits().payload == benchmark::Payload::none) return {what};
  const int last_root = !given.root && what.traits().takes_root ? world - 1 : what.root;
  std::vector<Case> cases;
  for (; what.root <= last_root; ++what.root) add_cases(cases, given, what, world);
  return cases;
}

SweepResult bench_own_ranks(const BenchArguments& given, Sweep sweep) {
  const std::optional<detail::Launch> by = launch();
  if (const int launched = by ? by->world.value_or(1) : 1; launched > 1) {
    throw UsageError(fmt::format(
        "--ranks: each of the launcher's {} ranks would start a job of its own; leave out -n "
        "(--iters sets the number of calls)",
        launched));
  }
  sweep.cases = cases_of(given, given.ranks);
  const auto body = [&sweep](Comm& comm) { return run_sweep(comm, sweep); };
  return spawn(given.ranks, body, sweep.options).front();
}

/// Only rank 0 has a result, so that a failure is reported once.
SweepResult bench_launchers_ranks(const BenchArguments& given, Sweep sweep) {
  Comm comm = init(sweep.options);
  if (comm.world() == 1 && !is_launched()) {
    throw UsageError(
        "bench: give -n,--ranks, as in `uvcoll bench -n 4`, or start it with a launcher such as "
        "`uvcoll run`, mpirun, srun or torchrun");
  }
  sweep.cases = cases_of(given, comm.world());
  const SweepResult result = run_sweep(comm, sweep);
  const bool reports = comm.rank() == 0;
  comm.close().get();
  return reports ? result : SweepResult();
}

int run_bench(const BenchArguments& given) {
  Sweep sweep = given.sweep;
  sweep.bind = given.bind.value_or(given.ranks != 0);
  Options& options = sweep.options = Options::from_env();
  options.mode = given.mode.value_or(options.mode);
  options.algorithm = given.algorithm.value_or(options.algorithm);
  options.order = given.order.value_or(options.order);
  options.transport = given.transport.value_or(options.transport);
  options.run_timeout = {};  // A sweep takes as long as it takes; `op_timeout` still ends a hang.

  const auto [wrong, output_error] =
      given.ranks == 0 ? bench_launchers_ranks(given, sweep) : bench_own_ranks(given, sweep);
  if (wrong != 0) throw Error(fmt::format("the results held {} wrong elements", wrong));
  if (output_error != 0) throw OutputError(output_error);
  return 0;
}

/// One value by its name, or "all".
template <class Enum>
Flag one_or_all_flag(std::string names, std::string help, std::vector<Enum>& values) {
  const auto set = [&values](auto flag, auto text) {
    std::vector choices(detail::names<Enum>.begin(), detail::names<Enum>.end());
    choices.emplace_back("all");
    const std::size_t chosen = detail::parse_choice(flag, text, choices);
    values.clear();
    for (std::size_t i = 0; i != detail::names<Enum>.size(); ++i) {
      if (chosen == i || choices[chosen] == "all") values.push_back(static_cast<Enum>(i));
    }
  };
  return {std::move(names), "NAME", std::move(help), set};
}

template <class Enum>
Flag choice_flag(std::string name, std::optional<Enum>& choice) {
  return {std::move(name), "NAME", fmt::format("{}", fmt::join(detail::names<Enum>, ", ")),
          [&choice](auto flag, auto text) { choice = detail::parse_name<Enum>(flag, text); }};
}

Flag collective_flag(Collective& collective) {
  std::vector<std::string_view> names;
  std::string help;
  for (const benchmark::Traits& traits : benchmark::collectives) {
    if (!names.empty()) help += names.size() % 4 == 0 ? ",\n" : ", ";
    help += fmt::format("{}{}", traits.name, names.empty() ? " (the default)" : "");
    names.push_back(traits.name);
  }
  return {"COLLECTIVE", "NAME", help, [&collective, names](auto flag, std::string_view text) {
            if (text.ends_with("_perf"))
              text.remove_suffix(5);  // As nccl-tests names its programs.
            collective = static_cast<Collective>(detail::parse_choice(flag, text, names));
          }};
}

/// A flag of nccl-tests that has just one value here, so that its command lines carry over.
Flag fixed_flag(std::string names, int only, std::string_view reason) {
  return {std::move(names), "N", "", [=](auto flag, auto text) {
            if (detail::parse_integer(flag, text, 0) == only) return;
            throw UsageError(fmt::format("{}: only {} makes sense, since {}", flag, only, reason));
          }};
}

std::vector<Flag> bench_flags(BenchArguments& given) {
  Method& method = given.sweep.method;
  return {
      collective_flag(given.collective),
      ranks_flag("How many ranks to start (none: join the launcher's job)", given.ranks, 1, false),
      size_flag("-b,--minbytes", "The first size (8)", given.min_bytes),
      size_flag("-e,--maxbytes", "The largest size (16M)", given.max_bytes),
      {"-f,--stepfactor", "N", "Each size over the one before (2)",
       [&](auto flag, auto text) {
         given.factor = detail::parse_integer(flag, text, 1);
         if (given.factor != 1) given.step_bytes.reset();  // In nccl-tests, 1 means "use -i".
       }},
      size_flag("-i,--stepbytes", "Each size less the one before, instead", given.step_bytes),
      one_or_all_flag("-d,--datatype", "float32 (the default), fp16, bf16, int64 and so on, or all",
                      given.types),
      one_or_all_flag("-o,--op", fmt::format("{}, or all", fmt::join(detail::names<Op>, ", ")),
                      given.ops),
      {"-r,--root", "N", "The root, for calls that have one (0), or all",
       [&](auto flag, auto text) {
         given.root.reset();
         if (::strcasecmp(std::string(text).c_str(), "all") == 0) return;
         given.root = detail::parse_integer(flag, text, 0);
       }},
      integer_flag("-w,--warmup_iters", "Untimed calls before each figure (5)", method.warmup, 0),
      integer_flag("--iters", "Timed calls for each figure (20 to 1000, by size)",
                   given.sweep.iterations, 1),
      integer_flag("-m,--agg_iters",
                   "Post this many calls at once, and report the time for each (1)",
                   method.aggregated, 1, most_aggregated),
      integer_flag("-c,--check", "How many results to check for each figure (1)", method.checks, 0),
      integer_flag("-a,--average",
                   "Report 0: rank 0's time, 1: the mean, 2: the least, 3: the most (3)",
                   method.average, 0, 3),
      integer_flag("--buffers", "How many buffers all_reduce_many cuts the size into (200)",
                   given.buffers, 1),
      choice_flag("--mode", given.mode),
      choice_flag("--algorithm", given.algorithm),
      choice_flag("--order", given.order),
      choice_flag("--transport", given.transport),
      {"--memory", "NAME", "ordinary (the default), or shared for buffers from Comm::memory",
       [&](auto flag, auto text) {
         const std::vector<std::string_view> kinds{"ordinary", "shared"};
         method.shared_memory = kinds[detail::parse_choice(flag, text, kinds)] == "shared";
       }},
      switch_flag("--overlap", "Time post and get with a sleep between them", given.sweep.overlap,
                  true),
      switch_flag("--bind", "Pin ranks to the allowed cores, round robin (the default with -n)",
                  given.bind, true),
      switch_flag("--no-bind", "Leave ranks where the launcher or scheduler puts them", given.bind,
                  false),
      fixed_flag("-g,--ngpus", 1, "each rank is a process on the CPU; -n sets how many"),
      fixed_flag("-t,--nthreads", 1, "each rank is a process on the CPU; -n sets how many"),
      fixed_flag("-z,--blocking", 1, "each call is waited for; -m keeps several in flight"),
      fixed_flag("-p,--parallel_init", 0, "a process has one rank to initialise"),
      fixed_flag("-G,--cudagraph", 0, "there is no GPU"),
  };
}

}  // namespace

Command bench_command() {
  auto given = std::make_shared<BenchArguments>();
  std::vector<Flag> flags = bench_flags(*given);
  add_format_flags(flags, given->sweep.format);
  return {"bench", "Time a collective over a range of sizes, and check its results",
          std::move(flags), [given] { return run_bench(*given); }};
}

}  // namespace uvcoll::cli
