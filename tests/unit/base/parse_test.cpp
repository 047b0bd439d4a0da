#include "base/parse.hpp"

#include <array>
#include <cstdlib>
#include <string>
#include <uvcoll/errors.hpp>
#include <uvcoll/options.hpp>

#include "base/bytes.hpp"
#include "collectives/names.hpp"
#include "support/catch.hpp"

using namespace uvcoll;
using namespace uvcoll::detail;
using namespace std::chrono_literals;

namespace {

constexpr std::array variables{"UVCOLL_MODE",       "UVCOLL_ALGORITHM",     "UVCOLL_TRANSPORT",
                               "UVCOLL_PIPE_BYTES", "UVCOLL_OP_TIMEOUT",    "UVCOLL_RUN_TIMEOUT",
                               "UVCOLL_ZERO_COPY",  "UVCOLL_STALL_WARNING", "UVCOLL_WAIT",
                               "UVCOLL_ORDER"};

// NOLINTBEGIN(concurrency-mt-unsafe): these tests have one thread.
struct CleanEnvironment {
  CleanEnvironment() { clear(); }
  ~CleanEnvironment() { clear(); }

  static void set(const char* name, const char* value) { ::setenv(name, value, 1); }
  static void clear() {
    for (const char* name : variables) ::unsetenv(name);
  }
};
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

TEST_CASE("a whole number must be all digits, and within its range") {
  CHECK(parse_integer("x", "0", 0) == 0);
  CHECK(parse_integer("x", "65535", 1, 65535) == 65535);
  const std::string text = GENERATE("", "0", "-1", "65536", "2x", "1.0", "99999999999999999999");
  CHECK_THROWS_WITH(parse_integer("PORT", text, 1, 65535),
                    "PORT: \"" + text + "\" is not a whole number from 1 to 65535");
}

TEST_CASE("sizes are read as people type them") {
  CHECK(parse_size("x", "0") == 0);
  CHECK(parse_size("x", "4096") == 4096);
  CHECK(parse_size("x", "8B") == 8);
  CHECK(parse_size("x", "64K") == 64 * KiB);
  CHECK(parse_size("x", " 64 kb ") == 64 * KiB);
  CHECK(parse_size("x", "1.5MiB") == 1536 * KiB);
  CHECK(parse_size("x", "5g") == 5120 * MiB);
  CHECK(parse_size("x", "1T") == MiB * MiB);
}

TEST_CASE("times are read as people type them") {
  CHECK(parse_duration("x", "0") == 0ms);
  CHECK(parse_duration("x", "500ms") == 500ms);
  CHECK(parse_duration("x", "30") == 30s);
  CHECK(parse_duration("x", "0.25 S") == 250ms);
  CHECK(parse_duration("x", "2m") == 2min);
  CHECK(parse_duration("x", "2MIN") == 2min);
  CHECK(parse_duration("x", "1.5h") == 90min);
  // Zero would mean no limit.
  CHECK(parse_duration("x", "0.001ms") == 1ms);
}

TEST_CASE("a bad size or time is refused by name") {
  const std::string text = GENERATE("", " ", "K", "-1", "1x", "1 2", "1kk", "nan", "inf", "1e30",
                                    "1e999", "0x10", "1,5");
  CAPTURE(text);
  CHECK_THROWS_AS(parse_size("--bytes", text), UsageError);
  CHECK_THROWS_WITH(parse_size("--bytes", text), contains("--bytes: \"" + text + "\""));
  CHECK_THROWS_AS(parse_duration("--timeout", text), UsageError);
  CHECK_THROWS_WITH(parse_duration("--timeout", text), contains("--timeout: \"" + text + "\""));
}

TEST_CASE("names are read in any letter case, and a bad one lists the choices") {
  CHECK(parse_name<Mode>("x", "Even-Odd") == Mode::even_odd);
  CHECK(parse_name<Algorithm>("x", " HALVING_DOUBLING ") == Algorithm::halving_doubling);
  CHECK(parse_name<DType>("x", "bfloat16") == DType::bfloat16);
  CHECK(parse_name<Op>("x", "bit-xor") == Op::bit_xor);
  CHECK_THROWS_AS(parse_name<Mode>("--mode", ""), UsageError);
  CHECK_THROWS_WITH(parse_name<Mode>("--mode", "even"),
                    "--mode: \"even\" is not one of concurrent, even_odd, send_first");
}

TEST_CASE("names are read as other tools spell them") {
  CHECK(parse_name<Algorithm>("x", "Auto") == Algorithm::automatic);
  CHECK(parse_name<Algorithm>("x", "HalvingDoubling") == Algorithm::halving_doubling);
  CHECK(parse_name<Transport>("x", "auto") == Transport::automatic);
  CHECK(parse_name<DType>("x", "bf16") == DType::bfloat16);
  CHECK(parse_name<DType>("x", "FP16") == DType::float16);
  CHECK(parse_name<Op>("x", "avg") == Op::mean);
  CHECK(parse_name<Op>("x", "bxor") == Op::bit_xor);
  CHECK_THROWS_WITH(parse_name<Mode>("--mode", "auto"), contains("\"auto\" is not one of"));
  CHECK_THROWS_AS(parse_choice("x", "-1", name_list("0", "1")), UsageError);
}

TEST_CASE_METHOD(CleanEnvironment, "unset and empty variables leave the default options") {
  if (GENERATE(false, true)) {
    for (const char* name : variables) set(name, "");
  }
  const Options options = Options::from_env();
  CHECK(options.mode == Mode::concurrent);
  CHECK(options.algorithm == Algorithm::automatic);
  CHECK(options.transport == Transport::automatic);
  CHECK(options.pipe_bytes == 0);
  CHECK(options.op_timeout == 30min);
  CHECK(options.run_timeout == 60s);
  CHECK(options.zero_copy);
  CHECK(options.stall_warning == 1min);
}

TEST_CASE_METHOD(CleanEnvironment, "each variable sets its option") {
  set("UVCOLL_MODE", "SEND_FIRST");
  set("UVCOLL_ALGORITHM", "tree");
  set("UVCOLL_TRANSPORT", "Pipe");
  set("UVCOLL_PIPE_BYTES", "64K");
  set("UVCOLL_OP_TIMEOUT", "500ms");
  set("UVCOLL_RUN_TIMEOUT", "2m");
  set("UVCOLL_ZERO_COPY", "off");
  set("UVCOLL_STALL_WARNING", "0");
  set("UVCOLL_WAIT", "Spin");
  set("UVCOLL_ORDER", "Pairwise");
  const Options options = Options::from_env();
  CHECK(options.wait == Wait::spin);
  CHECK(options.order == Order::pairwise);
  CHECK(options.mode == Mode::send_first);
  CHECK(options.algorithm == Algorithm::tree);
  CHECK(options.transport == Transport::pipe);
  CHECK(options.pipe_bytes == 64 * KiB);
  CHECK(options.op_timeout == 500ms);
  CHECK(options.run_timeout == 2min);
  CHECK_FALSE(options.zero_copy);
  CHECK(options.stall_warning == 0ms);
}

TEST_CASE_METHOD(CleanEnvironment, "a bad variable is refused by name") {
  for (const char* name : variables) {
    set(name, "junk");
    CHECK_THROWS_AS(Options::from_env(), UsageError);
    CHECK_THROWS_WITH(Options::from_env(), contains(name) && contains("junk"));
    clear();
  }
}
