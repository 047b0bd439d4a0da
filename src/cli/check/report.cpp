// The report of `uvcoll check`, as JSON and as text.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/check/survey.hpp"
#include "cli/output.hpp"

namespace uvcoll::cli::check {
namespace {

constexpr std::array state_names{"ok", "slow", "stalled", "blocked"};
constexpr std::array severity_names{"warning", "slow", "error"};
/// Beyond this, the text lists only the links that are not well.
constexpr std::size_t most_links_shown = 32;

template <class T>
Json unless_zero(T value) {
  return value != 0 ? Json(value) : Json();
}

Json json_of(const detail::Launch& launch) {
  return {{"name", launch.launcher->name}, {"variables", launch.evidence()}};
}

Json json_of(const Host& host, const Survey& survey) {
  const bool known = !survey.ranks.empty();
  const RankFacts facts = known ? facts_of(host, survey) : RankFacts{};
  return {{"name", host.name},
          {"ranks", host.ranks},
          {"cores", unless_zero(facts.allowed_cores.count())},
          {"cores_online", unless_zero(facts.online_cores)},
          {"cpu_quota", unless_zero(facts.cpu_quota)},
          {"memory_limit_bytes", unless_zero(facts.memory_limit)},
          {"open_files_limit", unless_zero(facts.open_files)},
          {"process_limit", unless_zero(facts.processes)},
          {"shared_memory", known && host.ranks.size() > 1 ? Json(facts.shares_memory) : Json()},
          {"address", host.address ? Json(host.address->text()) : Json()},
          {"interface", facts.mtu != 0 ? Json(facts.interface.data()) : Json()},
          {"mtu", unless_zero(facts.mtu)},
          {"ports", host.ports}};
}

Json json_of(const Link& link, const Survey& survey) {
  return {{"from", survey.hosts[static_cast<std::size_t>(link.from)].name},
          {"to", survey.hosts[static_cast<std::size_t>(link.to)].name},
          {"from_host", link.from},
          {"to_host", link.to},
          {"state", state_names.at(static_cast<std::size_t>(link.state))},
          {"latency_us", unless_zero(link.latency_us)},
          {"bandwidth_mbit", unless_zero(link.megabits)}};
}

Json json_of(const Survey& survey) {
  const std::vector<Problem> problems = problems_in(survey);
  Json report{{"status", status_of(problems)},
              {"launcher", survey.launches.chosen ? json_of(*survey.launches.chosen) : Json()},
              {"other_launchers", Json::array()},
              {"world", unless_zero(survey.world)},
              {"encrypt", survey.options.encrypt},
              {"hosts", Json::array()},
              {"links", Json::array()},
              {"problems", Json::array()}};
  for (const auto& other : survey.launches.others)
    report["other_launchers"].push_back(json_of(other));
  for (const Host& host : survey.hosts) report["hosts"].push_back(json_of(host, survey));
  for (const Link& link : survey.links) report["links"].push_back(json_of(link, survey));
  for (const auto& [severity, what, advice] : problems) {
    report["problems"].push_back(
        {{"severity", severity_names.at(static_cast<std::size_t>(severity))},
         {"problem", what},
         {"advice", advice}});
  }
  return report;
}

using Row = std::vector<std::string>;

std::string cell(const Json& value) { return format_cell(value, "-"); }

std::string aligned(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i != row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 != row.size(); ++i)
      text += fmt::format("{:{}}  ", row[i], widths[i]);
    text += row.back() + '\n';
  }
  return text;
}

std::string table_of_hosts(const Json& hosts) {
  std::vector<Row> rows{{"host", "ranks", "cores", "quota", "memory", "files", "processes",
                         "address", "interface", "MTU"}};
  for (const Json& host : hosts) {
    const Json& memory = host["memory_limit_bytes"];
    rows.push_back(
        {cell(host["name"]), detail::list_numbers(host["ranks"].get<std::vector<int>>()),
         host["cores"].is_null() ? "-" : cell(host["cores"]) + " of " + cell(host["cores_online"]),
         cell(host["cpu_quota"]),
         memory.is_null() ? "-" : fmt::format("{:.1f} GiB", memory.get<double>() / 0x1p30),
         cell(host["open_files_limit"]), cell(host["process_limit"]), cell(host["address"]),
         cell(host["interface"]), cell(host["mtu"])});
  }
  return aligned(rows);
}

std::string table_of_links(const Json& links, const std::vector<Host>& hosts) {
  const auto label = [&](const Json& index) { return hosts[index.get<std::size_t>()].label; };
  std::vector<Row> rows{{"from", "to", "latency (us)", "bandwidth (Mbit/s)", "state"}};
  for (const Json& link : links) {
    if (links.size() > most_links_shown && link["state"] == "ok") continue;
    rows.push_back({label(link["from_host"]), label(link["to_host"]), cell(link["latency_us"]),
                    cell(link["bandwidth_mbit"]), cell(link["state"])});
  }
  std::string text = aligned(rows);
  std::vector<double> latencies;
  std::vector<double> rates;
  for (const Json& link : links) {
    if (links.size() <= most_links_shown || link["state"] != "ok") continue;
    latencies.push_back(link["latency_us"].get<double>());
    rates.push_back(link["bandwidth_mbit"].get<double>());
  }
  if (rates.empty()) return text;
  return text + fmt::format("{} more are ok, with at most {} us and at least {} Mbit/s\n",
                            rates.size(), format_figure(std::ranges::max(latencies)),
                            format_figure(std::ranges::min(rates)));
}

std::string_view verdict_for(int status) {
  if (status == 0) return "The job will work.";
  return status == 1 ? "The job will not work." : "The job will work, but slowly.";
}

}  // namespace

std::string report_as_json(const Survey& survey) {
  return format_report(json_of(survey), Format::json);
}

std::string report_as_text(const Survey& survey) {
  const Json report = json_of(survey);
  std::string text = fmt::format(
      "launcher: {}\n", survey.launches.chosen
                            ? survey.launches.chosen->describe()
                            : "none, since no variable of one is set; init makes a world of one");
  for (const auto& other : survey.launches.others)
    text += fmt::format("also set: {}\n", other.describe());
  if (!survey.hosts.empty()) {
    text += fmt::format("job: {} rank{} on {} host{}, {}encrypted\n", survey.world,
                        survey.world == 1 ? "" : "s", survey.hosts.size(),
                        survey.hosts.size() == 1 ? "" : "s", survey.options.encrypt ? "" : "not ");
    text += table_of_hosts(report["hosts"]);
  }
  if (!survey.links.empty()) text += table_of_links(report["links"], survey.hosts);
  for (const Json& problem : report["problems"]) {
    text += fmt::format("\n{}: {}\n  what to change: {}\n", cell(problem["severity"]),
                        cell(problem["problem"]), cell(problem["advice"]));
  }
  return fmt::format("{}\n{}\n", text, verdict_for(report["status"].get<int>()));
}

}  // namespace uvcoll::cli::check
