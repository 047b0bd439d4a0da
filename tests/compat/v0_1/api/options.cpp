// Options and its enumerations.

#include <uv.h>

#include <chrono>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "check.hpp"

namespace compat {

using std::chrono::milliseconds;
using uvcoll::Algorithm;
using uvcoll::Mode;
using uvcoll::Progress;
using uvcoll::Transport;

static_assert(Mode::concurrent == Mode{0} && Mode::even_odd == Mode{1} &&
              Mode::send_first == Mode{2});
static_assert(Algorithm::automatic == Algorithm{0} && Algorithm::ring == Algorithm{1} &&
              Algorithm::direct == Algorithm{2} && Algorithm::halving_doubling == Algorithm{3} &&
              Algorithm::tree == Algorithm{4});
static_assert(Transport::automatic == Transport{0} && Transport::pipe == Transport{1} &&
              Transport::shm == Transport{2} && Transport::tcp == Transport{3});
static_assert(Progress::thread == Progress{0} && Progress::caller == Progress{1});

template <class... Enums>
constexpr bool are_bytes = (std::same_as<std::underlying_type_t<Enums>, std::uint8_t> && ...);
static_assert(are_bytes<Mode, Algorithm, Transport, Progress, DType, Op>);

static_assert(std::is_aggregate_v<Options> && std::is_trivially_copyable_v<Options>);
static_assert(std::same_as<decltype(Options::mode), Mode>);
static_assert(std::same_as<decltype(Options::algorithm), Algorithm>);
static_assert(std::same_as<decltype(Options::transport), Transport>);
static_assert(std::same_as<decltype(Options::pipe_bytes), std::size_t>);
static_assert(std::same_as<decltype(Options::op_timeout), milliseconds>);
static_assert(std::same_as<decltype(Options::run_timeout), milliseconds>);
static_assert(std::same_as<decltype(Options::progress), Progress>);
static_assert(std::same_as<decltype(Options::loop), uv_loop_t*>);
static_assert(std::same_as<decltype(Options::zero_copy), bool>);
static_assert(std::same_as<decltype(Options::stall_warning), milliseconds>);
static_assert(std::same_as<decltype(Options::host_timeout), milliseconds>);
static_assert(std::same_as<decltype(Options::join_timeout), milliseconds>);
static_assert(std::same_as<decltype(Options::from_env()), Options>);

constexpr Options defaults;
static_assert(defaults.mode == Mode::concurrent);
static_assert(defaults.algorithm == Algorithm::automatic);
static_assert(defaults.transport == Transport::automatic);
static_assert(defaults.pipe_bytes == 0);
static_assert(defaults.op_timeout == 30min);
static_assert(defaults.run_timeout == 60s);
static_assert(defaults.progress == Progress::thread);
static_assert(defaults.loop == nullptr);
static_assert(defaults.zero_copy);
static_assert(defaults.stall_warning == 1min);
static_assert(defaults.host_timeout == 30s);
static_assert(defaults.join_timeout == 5min);

uv_loop_t unused_loop;

constexpr Options positional{Mode::even_odd,   Algorithm::tree, Transport::tcp, 4096, 1s, 2s,
                             Progress::caller, &unused_loop,    false,          3s,   4s, 5s};

constexpr Options designated{.mode = Mode::even_odd,
                             .algorithm = Algorithm::tree,
                             .transport = Transport::tcp,
                             .pipe_bytes = 4096,
                             .op_timeout = 1s,
                             .run_timeout = 2s,
                             .progress = Progress::caller,
                             .loop = &unused_loop,
                             .zero_copy = false,
                             .stall_warning = 3s,
                             .host_timeout = 4s,
                             .join_timeout = 5s};

constexpr bool holds_those_values(const Options& options) {
  return options.mode == Mode::even_odd && options.algorithm == Algorithm::tree &&
         options.transport == Transport::tcp && options.pipe_bytes == 4096 &&
         options.op_timeout == 1s && options.run_timeout == 2s &&
         options.progress == Progress::caller && options.loop == &unused_loop &&
         !options.zero_copy && options.stall_warning == 3s && options.host_timeout == 4s &&
         options.join_timeout == 5s;
}
static_assert(holds_those_values(positional));
static_assert(holds_those_values(designated));

static_assert(Options{Mode::even_odd, Algorithm::ring}.op_timeout == 30min);
static_assert(Options{.run_timeout = {}}.zero_copy);

static_assert(std::same_as<decltype(to_string(Mode{})), std::string_view>);
static_assert(std::same_as<decltype(to_string(Algorithm{})), std::string_view>);
static_assert(std::same_as<decltype(to_string(Transport{})), std::string_view>);
static_assert(noexcept(to_string(Mode{})) && noexcept(to_string(Algorithm{})) &&
              noexcept(to_string(Transport{})));

CASE(names_of_options) {
  CHECK(uvcoll::to_string(Mode::concurrent) == "concurrent");
  CHECK(uvcoll::to_string(Mode::even_odd) == "even_odd");
  CHECK(uvcoll::to_string(Mode::send_first) == "send_first");
  CHECK(uvcoll::to_string(Algorithm::automatic) == "automatic");
  CHECK(uvcoll::to_string(Algorithm::ring) == "ring");
  CHECK(uvcoll::to_string(Algorithm::direct) == "direct");
  CHECK(uvcoll::to_string(Algorithm::halving_doubling) == "halving_doubling");
  CHECK(uvcoll::to_string(Algorithm::tree) == "tree");
  CHECK(uvcoll::to_string(Transport::automatic) == "automatic");
  CHECK(uvcoll::to_string(Transport::pipe) == "pipe");
  CHECK(uvcoll::to_string(Transport::shm) == "shm");
  CHECK(uvcoll::to_string(Transport::tcp) == "tcp");
}

CASE(options_as_braced_arguments) {
  const auto total = [](Comm& comm) { return comm.all_reduce(1).get(); };
  CHECK(spawn(2, total, {}) == Ints{2, 2});
  CHECK(spawn(2, total, {Mode::even_odd, Algorithm::ring}) == Ints{2, 2});
  CHECK(spawn(2, total, {.op_timeout = 0s, .run_timeout = 0s}) == Ints{2, 2});
  CHECK(uvcoll::init({}).world() == 1);
  CHECK(uvcoll::init({.progress = Progress::caller}).world() == 1);
}

}  // namespace compat
