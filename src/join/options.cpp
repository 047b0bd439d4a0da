#include "join/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "base/parse.hpp"
#include "collectives/names.hpp"
#include "collectives/selection.hpp"
#include "loop/trace_file.hpp"
#include "transport/pipe/pipe_link.hpp"

namespace uvcoll {

namespace detail {

namespace {

bool parse_switch(std::string_view setting, std::string_view text) {
  static constexpr auto spellings = name_list("0", "1", "off", "on", "false", "true", "no", "yes");
  return parse_choice(setting, text, spellings) % 2 == 1;
}

template <class T, class Parse>
void override_from(const char* name, T& field, Parse parse) {
  if (const auto text = env_var(name)) field = parse(name, *text);
}

template <class Enum>
void check_named(std::string_view field, Enum value) {
  if (is_named(value)) return;
  throw UsageError(fmt::format("Options::{}: {} is not one of {}", field, static_cast<int>(value),
                               fmt::join(names<Enum>, ", ")));
}

void check_not_negative(std::string_view field, std::chrono::milliseconds time) {
  if (time.count() >= 0) return;
  throw UsageError(fmt::format("Options::{} is negative; zero means no limit", field));
}

}  // namespace

DiagnosticSettings diagnostics_from_env() {
  const LogThreshold threshold = log_threshold_from_env();
  const std::string trace_path(env_var("UVCOLL_TRACE").value_or(""));
  if (!trace_path.empty()) TraceFile::open(trace_path);
  return {threshold, trace_path};
}

void check_options(const Options& options) {
  check_named("mode", options.mode);
  check_named("algorithm", options.algorithm);
  check_named("transport", options.transport);
  check_named("wait", options.wait);
  check_named("order", options.order);
  if (options.order == Order::pairwise && !keeps_pairwise_order(options.algorithm)) {
    throw UsageError(
        fmt::format("the algorithm {} cannot keep the order pairwise; set Options::algorithm "
                    "(UVCOLL_ALGORITHM) to automatic, direct or halving_doubling",
                    name_of(options.algorithm)));
  }
  check_not_negative("op_timeout", options.op_timeout);
  check_not_negative("run_timeout", options.run_timeout);
  check_not_negative("stall_warning", options.stall_warning);
  check_not_negative("host_timeout", options.host_timeout);
  check_not_negative("join_timeout", options.join_timeout);
  if (options.host_timeout.count() != 0 && options.host_timeout < std::chrono::seconds(2)) {
    throw UsageError(
        "Options::host_timeout (UVCOLL_HOST_TIMEOUT) must be at least 2 s, since TCP probes by the "
        "second");
  }
  if (options.pipe_bytes != 0) real_pipe_capacity(options.pipe_bytes);  // Or it throws.
}

}  // namespace detail

Options Options::from_env() {
  using namespace detail;
  Options options;
  override_from("UVCOLL_MODE", options.mode, parse_name<Mode>);
  override_from("UVCOLL_ALGORITHM", options.algorithm, parse_name<Algorithm>);
  override_from("UVCOLL_TRANSPORT", options.transport, parse_name<Transport>);
  override_from("UVCOLL_PIPE_BYTES", options.pipe_bytes, parse_size);
  override_from("UVCOLL_OP_TIMEOUT", options.op_timeout, parse_duration);
  override_from("UVCOLL_RUN_TIMEOUT", options.run_timeout, parse_duration);
  override_from("UVCOLL_ZERO_COPY", options.zero_copy, parse_switch);
  override_from("UVCOLL_STALL_WARNING", options.stall_warning, parse_duration);
  override_from("UVCOLL_HOST_TIMEOUT", options.host_timeout, parse_duration);
  override_from("UVCOLL_JOIN_TIMEOUT", options.join_timeout, parse_duration);
  override_from("UVCOLL_WAIT", options.wait, parse_name<Wait>);
  override_from("UVCOLL_ORDER", options.order, parse_name<Order>);
  return options;
}

}  // namespace uvcoll
