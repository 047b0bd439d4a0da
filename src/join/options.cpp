#include "join/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <uvcoll/errors.hpp>

#include "base/environment.hpp"
#include "base/fields.hpp"
#include "base/parse.hpp"
#include "collectives/names.hpp"
#include "collectives/selection.hpp"
#include "loop/trace_file.hpp"
#include "transport/pipe/pipe_link.hpp"

namespace uvcoll {

namespace detail {

namespace {

Progress parse_progress(std::string_view setting, std::string_view text) {
  static constexpr auto spellings = name_list("thread", "caller");
  return static_cast<Progress>(parse_choice(setting, text, spellings));
}

/// "50000-50063", or as iptables spells that, or a single port; 0 for any.
PortRange parse_port_range(std::string_view setting, std::string_view text) {
  const std::vector<std::string_view> ends = fields_of(text, "-:");
  const auto first = number_in<std::uint16_t>(trimmed(ends.front())).value_or(0);
  const auto last = number_in<std::uint16_t>(trimmed(ends.back())).value_or(0);
  if (trimmed(text) == "0") return {};
  if (ends.size() <= 2 && first != 0 && first <= last) return {first, last};
  throw UsageError(fmt::format(
      "{}: \"{}\" is not a range of ports; give the first and the last, from 1 to 65535 "
      "(50000-50063)",
      setting, text));
}

struct OptionField {
  std::string_view name;
  const char* variable;
  void (*set)(Options& options, std::string_view setting, std::string_view text);
};

template <auto member, auto parse>
void set_field(Options& options, std::string_view setting, std::string_view text) {
  options.*member = parse(setting, text);
}

constexpr auto option_fields = std::to_array<OptionField>({
    {"mode", "UVCOLL_MODE", set_field<&Options::mode, parse_name<Mode>>},
    {"algorithm", "UVCOLL_ALGORITHM", set_field<&Options::algorithm, parse_name<Algorithm>>},
    {"transport", "UVCOLL_TRANSPORT", set_field<&Options::transport, parse_name<Transport>>},
    {"pipe_bytes", "UVCOLL_PIPE_BYTES", set_field<&Options::pipe_bytes, parse_size>},
    {"op_timeout", "UVCOLL_OP_TIMEOUT", set_field<&Options::op_timeout, parse_duration>},
    {"run_timeout", "UVCOLL_RUN_TIMEOUT", set_field<&Options::run_timeout, parse_duration>},
    {"progress", nullptr, set_field<&Options::progress, parse_progress>},
    {"zero_copy", "UVCOLL_ZERO_COPY", set_field<&Options::zero_copy, parse_switch>},
    {"stall_warning", "UVCOLL_STALL_WARNING", set_field<&Options::stall_warning, parse_duration>},
    {"host_timeout", "UVCOLL_HOST_TIMEOUT", set_field<&Options::host_timeout, parse_duration>},
    {"join_timeout", "UVCOLL_JOIN_TIMEOUT", set_field<&Options::join_timeout, parse_duration>},
    {"wait", "UVCOLL_WAIT", set_field<&Options::wait, parse_name<Wait>>},
    {"order", "UVCOLL_ORDER", set_field<&Options::order, parse_name<Order>>},
    {"port_range", "UVCOLL_PORT_RANGE", set_field<&Options::port_range, parse_port_range>},
    {"encrypt", "UVCOLL_ENCRYPT", set_field<&Options::encrypt, parse_switch>},
    {"grace", "UVCOLL_GRACE", set_field<&Options::grace, parse_duration>},
    {"survive", "UVCOLL_SURVIVE", set_field<&Options::survive, parse_switch>},
});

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

bool parse_switch(std::string_view setting, std::string_view text) {
  static constexpr auto spellings = name_list("0", "1", "off", "on", "false", "true", "no", "yes");
  return parse_choice(setting, text, spellings) % 2 == 1;
}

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
  if (options.grace.count() < 0) throw UsageError("Options::grace is negative");
  if (const auto [first, last] = options.port_range; first > last || (first == 0 && last != 0)) {
    throw UsageError(
        fmt::format("Options::port_range: {}-{} is not a range of ports", first, last));
  }
  if (options.host_timeout.count() != 0 && options.host_timeout < std::chrono::seconds(2)) {
    throw UsageError(
        "Options::host_timeout (UVCOLL_HOST_TIMEOUT) must be at least 2 s, since TCP probes by the "
        "second");
  }
  if (options.pipe_bytes != 0) real_pipe_capacity(options.pipe_bytes);  // Or it throws.
}

void parse_option(Options& options, std::string_view name, std::string_view text) {
  std::vector<std::string_view> known;
  for (const OptionField& field : option_fields) {
    if (field.name == name) return field.set(options, name, text);
    known.push_back(field.name);
  }
  throw UsageError(
      fmt::format("there is no option \"{}\"; there are {}", name, fmt::join(known, ", ")));
}

}  // namespace detail

Options Options::from_env() {
  Options options;
  for (const detail::OptionField& field : detail::option_fields) {
    const auto text = field.variable != nullptr ? detail::env_var(field.variable) : std::nullopt;
    if (text) field.set(options, field.variable, *text);
  }
  return options;
}

}  // namespace uvcoll
